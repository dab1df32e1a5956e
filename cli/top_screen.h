/* Draws one page of `unspool top`. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

struct top_view {
    const char *method; /* how the samples are taken */
    const char *keys;   /* a line of help, or NULL */
    bool ranks_total;
    unsigned seconds; /* that the profile covers */
    unsigned rows;
    unsigned columns; /* 0 where lines are not cut, and no escape is written */
};

void draw_top(struct usp_profile *profile, const struct top_view *view, FILE *out);
