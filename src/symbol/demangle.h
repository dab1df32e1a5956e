/* C++ and Rust names as their source spells them. */
#pragma once

#include "base/arena.h"

/* The demangled name, in `arena`, or NULL if `name` is not a valid mangled one. */
const char *usp_demangle(const char *name, struct usp_arena *arena);

/* A symbol's name to show: without its @VERSION, and demangled if it can be. May be `name`. */
const char *usp_readable_name(const char *name, struct usp_arena *arena);
