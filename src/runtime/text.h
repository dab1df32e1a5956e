/* The names in a script runtime's strings, as UTF-8. */
#pragma once

#include "runtime/frame_info.h"

enum {
    USP_LONGEST_NAME = 4096 /* in units; the rest is left out */
};

/* From Latin-1, UTF-16 or UTF-32, by the size of a unit. The result is the infos' own. */
const char *usp_text_of_units(struct usp_frame_infos *infos, struct usp_bytes units,
                              size_t unit_size);
