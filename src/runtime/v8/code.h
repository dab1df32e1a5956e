/* The code that V8 has compiled, found from an address in it. */
#pragma once

#include "runtime/v8/compiled.h"

/*
 * The code that was at that address at some time since `time_ns`; else the last that was known
 * there; or NULL. The result holds until the next call.
 */
struct usp_v8_code *usp_v8_code_at(struct usp_v8 *v8, uint64_t address, uint64_t time_ns);
void usp_v8_codes_drop(struct usp_v8 *v8);
