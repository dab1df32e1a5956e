/*
 * Compares a file with a mapping that is said to be of it. A mapping's offsets are whole pages, so
 * this tells only changes of layout that cross a page.
 */
#pragma once

#include "walk/module.h"

/* Whether both ends of `offsets` lie on pages that hold some of the file's code. */
bool usp_object_has_code_at(const struct usp_object *object, struct usp_range offsets);

/* Tools also make up mappings, as perf inject does for a JIT's functions. Those show none. */
bool usp_mapping_shows_layout(const struct usp_module_identity *mapped);

/*
 * Whether a loader would map those offsets of this file as code: whole segments of code, or the
 * room for the whole image, which it reserves with the protection of the first segment. A mapping
 * that may be a part need only lie in code.
 */
bool usp_object_fits_mapping(const struct usp_object *object,
                             const struct usp_module_identity *mapped);
