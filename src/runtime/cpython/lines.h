/* A code object's table of lines, in the three forms that it has had. */
#pragma once

#include "base/common.h"

struct usp_cpython_lines {
    unsigned minor;
    struct usp_bytes table;
    uint32_t first_line;
};

/*
 * The line at a frame's position, which is negative before its first instruction. One that has no
 * line, such as a loop's jump back, counts as part of the last that had.
 */
uint32_t usp_cpython_line(const struct usp_cpython_lines *lines, int32_t position);
