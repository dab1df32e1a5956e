/* Writes a function's source lines and instructions, with the samples of each. */
#pragma once

#include "export/annotate/functions.h"
#include "symbol/source.h"

#include <stdio.h>

struct usp_annotate_options {
    size_t most_functions;  /* for each event; the rest are only named */
    bool shows_all;         /* also the parts of a long function that are far from any sample */
    bool omits_instructions;
};

void usp_write_annotation(struct usp_profile *profile, const struct usp_functions *functions,
                          struct usp_sources *sources, struct usp_annotate_options options,
                          FILE *out);
