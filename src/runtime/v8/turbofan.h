/* TurboFan's table of source positions ends before the code's exits to the interpreter. */
#pragma once

#include "runtime/v8/compiled.h"

/* Extends the code's positions over its exits, from `data`, its deoptimisation data. */
void usp_v8_add_turbofan_exits(const struct usp_v8 *v8, uint64_t data, struct usp_v8_code *code);
