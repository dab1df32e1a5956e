/* What an interpreter's machine code tells of its functions, where no symbol does. */
#pragma once

#include "walk/module.h"

/* The function, and the parts that the compiler has moved out of it, as an stb_ds array. */
struct usp_range *usp_function_parts(const struct usp_module *module, struct usp_range function);
/* The function that this one ends by jumping to, or nowhere. */
struct usp_range usp_function_tail_callee(const struct usp_module *module,
                                          struct usp_range function);
/* Whether it has a return, or a jump to another function. */
bool usp_function_may_return(const struct usp_module *module, struct usp_range function);
