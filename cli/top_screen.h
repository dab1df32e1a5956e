/* Draws one page of `unspool top`: the hottest functions, or the callers of one. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

/* Rows change places every second, so a choice is of a function and not of a row. */
struct top_choice {
    char *name; /* from malloc; all are NULL if nothing is chosen */
    char *module;
    char *file;
};

struct top_view {
    const char *method; /* how the samples are taken */
    const char *keys;   /* a line of help, or NULL */
    bool ranks_total;
    unsigned seconds; /* how long the profile covers */
    unsigned rows;
    unsigned columns; /* 0 to write whole lines, with no escape sequences */

    struct top_choice choice;
    int move;           /* how many rows down the next page is to move the choice */
    bool shows_callers; /* of the choice, or else of the first row */
    unsigned first_row; /* the rows before it have scrolled away */
};

/* Updates the view's choice and position. */
void draw_top(struct usp_profile *profile, struct top_view *view, FILE *out);
void top_view_deinit(struct top_view *view);
