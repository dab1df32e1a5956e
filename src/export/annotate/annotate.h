/* Writes a function's source lines and instructions, with the samples of each. */
#pragma once

#include "export/annotate/functions.h"
#include "export/annotate/options.h"
#include "symbol/source.h"

#include <stdio.h>

void usp_write_annotation(struct usp_profile *profile, const struct usp_functions *functions,
                          struct usp_sources *sources, struct usp_annotate_options options,
                          FILE *out);
