/* MiniDebugInfo: an xz-compressed ELF file of the stripped symbols, kept in .gnu_debugdata. */
#pragma once

#include "object/object.h"

/* The embedded file, or NULL if there is none, or it is damaged or too large. */
struct usp_object *usp_mini_debug_info_open(const struct usp_object *object, bool *is_too_large);
