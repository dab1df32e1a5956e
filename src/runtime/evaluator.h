/*
 * Finds functions and their parts by decoding an interpreter's machine code. This locates the
 * evaluator (see interpreter.h) where symbols do not. All addresses are the file's own.
 */
#pragma once

#include "cfi/eh_frame_index.h"
#include "walk/module.h"

/* Lists the starts of the functions that have CFI, which even a stripped file can do. */
struct usp_eh_frame_index usp_function_index(const struct usp_object *object);

/* Returns an stb_ds array: the function, and the cold parts that the compiler split from it. */
struct usp_range *usp_function_parts(const struct usp_module *module, struct usp_range function);
/* Returns the only other function that `function` jumps to, or an empty range. */
struct usp_range usp_function_tail_callee(const struct usp_module *module,
                                          struct usp_range function);
/* Whether the function has a return instruction, or a jump to another function. */
bool usp_function_may_return(const struct usp_module *module, struct usp_range function);
/* Whether any in the stb_ds array holds the address. */
bool usp_ranges_hold(const struct usp_range *ranges, uint64_t address);
