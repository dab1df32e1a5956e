/* Maglev keeps no table of source positions, so they are derived from its deoptimisation points. */
#pragma once

#include "runtime/v8/compiled.h"

/* Fills in the code's positions and inlinings from `data`, its deoptimisation data. */
void usp_v8_read_maglev(struct usp_v8 *v8, uint64_t data, struct usp_v8_code *code);
