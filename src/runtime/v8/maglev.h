/* Maglev keeps no positions, but they follow from where its code can be deoptimised. */
#pragma once

#include "runtime/v8/compiled.h"

/* Gives the code its positions and inlinings, from its data for deoptimisation. */
void usp_v8_read_maglev(struct usp_v8 *v8, uint64_t data, struct usp_v8_code *code);
