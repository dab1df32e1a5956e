/*
 * Writes a flame graph as an SVG image. It has no script, so it is the same in a README as in a
 * browser, and its size is bounded whatever the profile's is.
 */
#pragma once

#include "export/call_tree.h"

#include <stdio.h>

struct usp_flame_image {
    const char *title; /* any bytes */
    const char *notes; /* lines of any bytes */
    const struct usp_call_tree *tree;
    /* For a comparison: */
    const struct usp_call_tree *before; /* the same calls with other samples */
    const struct usp_value_type *type;  /* of both trees' weights; NULL to compare shares */
};

void usp_flame_image_write(const struct usp_flame_image *image, FILE *out);
