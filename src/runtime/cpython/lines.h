/* Decodes a code object's line table, in the formats of 3.9, of 3.10, and of 3.11 and later. */
#pragma once

#include "base/common.h"

struct usp_cpython_lines {
    unsigned minor;
    struct usp_bytes table;
    uint32_t first_line;
};

/*
 * Returns the line at a frame's position, which is negative before the first instruction. An
 * instruction with no line, such as a loop's jump back, gets the line of the last one that had one.
 */
uint32_t usp_cpython_line(const struct usp_cpython_lines *lines, int32_t position);
