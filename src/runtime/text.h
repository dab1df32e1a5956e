/* Converts the strings of script runtimes to UTF-8, for use as function and file names. */
#pragma once

#include "runtime/frame_info.h"

enum {
    USP_LONGEST_NAME = 4096 /* in code units; longer names are truncated */
};

/* A `unit_size` of 1, 2 or 4 means Latin-1, UTF-16 or UTF-32. The result is interned in `infos`. */
const char *usp_text_of_units(struct usp_frame_infos *infos, struct usp_bytes units,
                              size_t unit_size);
