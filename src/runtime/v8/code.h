/* Finds the compiled code that contains an address, and caches what has been read of that code. */
#pragma once

#include "runtime/v8/compiled.h"

/*
 * Returns code that was at the address at some time since `time_ns`. Failing that, returns the last
 * code that was known there, or NULL. The result is valid until the next call.
 */
struct usp_v8_code *usp_v8_code_at(struct usp_v8 *v8, uint64_t address, uint64_t time_ns);
void usp_v8_codes_drop(struct usp_v8 *v8);
