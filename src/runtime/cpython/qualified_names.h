/* Before 3.11, code has only its plain name. This finds the name that later releases give it. */
#pragma once

#include "runtime/interpreter.h"

/*
 * Searches the module whose globals the frame had. Returns a name such as Cart.total or
 * main.<locals>.key, interned; or NULL if the search proves none.
 */
const char *usp_cpython_qualified_name(struct usp_interpreter *interpreter, uint64_t code,
                                       uint64_t globals);

/* Reads and interns a string. Returns NULL if it cannot be read. */
const char *usp_cpython_string(struct usp_interpreter *interpreter, uint64_t string);
