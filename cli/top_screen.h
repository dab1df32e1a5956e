/* Draws one page of `unspool top`. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

struct top_view {
    const char *method; /* how the samples are taken */
    const char *keys;   /* a line of help, or NULL */
    bool ranks_total;
    unsigned seconds; /* how long the profile covers */
    unsigned rows;
    unsigned columns; /* 0 to write whole lines, with no escape sequences */
};

void draw_top(struct usp_profile *profile, const struct top_view *view, FILE *out);
