/* The property that a compact table answers as the full interpreter does, at every address. */
#pragma once

#include "cfi/info.h"

/* Aborts unless it holds of the object's whole table. */
void fuzz_check_table(const struct usp_object *object, struct usp_unwind_info *info,
                      const struct usp_function *functions);
