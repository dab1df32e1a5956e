/* Finds the file into which dwz has moved what several debug files share. */
#pragma once

#include "symbol/debuginfod.h"

/*
 * Returns NULL if `object` names none, or if it is not found, which sets `is_missing`.
 * `root` is the target's, and `downloads` is as for usp_debuginfod_open.
 */
struct usp_object *usp_dwarf_supplement_open(const struct usp_object *object, const char *root,
                                             struct usp_downloads *downloads, bool *is_missing);
