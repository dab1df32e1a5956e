/*
 * Compares a file with a mapping that is said to be of it. A mapping's offsets are whole pages, so
 * this tells only changes of layout that cross a page.
 */
#pragma once

#include "object/object.h"

/* Whether both ends of `offsets` lie on pages that hold some of the file's code. */
bool usp_object_has_code_at(const struct usp_object *object, struct usp_range offsets);

/*
 * Whether a loader would map these offsets of this file as code: whole segments of code, or the
 * room for the whole image, which it reserves with the protection of the first segment.
 */
bool usp_object_is_loaded_as(const struct usp_object *object, struct usp_range offsets);
