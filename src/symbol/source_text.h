/* Turns the bytes of a source file into lines that are safe to show. */
#pragma once

#include "base/arena.h"
#include "symbol/symbol.h"

enum {
    USP_LONGEST_SOURCE_LINE = 500 /* characters; a longer line ends in an ellipsis */
};

/*
 * Returns an stb_ds array of lines, whose text is in `arena`. They are UTF-8 with no line end, tab
 * or other control character. Bytes that are not UTF-8 are taken as Latin-1.
 */
const char **usp_source_lines(struct usp_bytes bytes, struct usp_arena *arena);

/* Whether the text has this checksum, with either kind of line end: git may convert them. */
bool usp_source_has_md5(struct usp_bytes bytes, const struct usp_md5 *md5);
