/*
 * A build id does not name one file: tools that rewrite a binary keep its id, and a linker can be
 * given any. A code layout is a digest of where an object's code lies, by address. It is equal for
 * a binary, its stripped copy and its separate debug file. Recordings store it, so how it is
 * computed must never change.
 *
 * Its upper half comes from the section headers, and is 0 for a file that has none. Its lower half
 * comes from the program headers. 0 as a whole means that the layout is unknown.
 */
#pragma once

#include "object/object.h"

/* Reads only the headers, and allocates nothing. */
uint64_t usp_code_layout(const struct usp_object *object);

/*
 * Whether an address may mean the same in both. Use this and not ==: the sections decide if both
 * have them, else the segments, and an unknown layout matches any. So a copy whose code has only
 * moved within the file, as after patchelf, still matches.
 */
bool usp_code_layouts_match(uint64_t a, uint64_t b);
