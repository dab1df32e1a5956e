/* Lays branches out as the rows of a text, each below its parent and the heaviest first. */
#pragma once

#include "export/branches.h"

struct usp_outline_options {
    size_t rows;
    double threshold; /* in percent of the root */
    bool hides_root;
    /* Rows go to the branches near the root first, so that one deep stack cannot take them all. */
    bool favours_near;
};

struct usp_outline_row {
    const struct usp_branch *branch;
    char *text; /* the lines that lead to it, and its title */
};

/* `titles` are by info. Returns an stb_ds array. */
struct usp_outline_row *usp_outline(char *const *titles, const struct usp_branch *branches,
                                    const struct usp_outline_options *options);
void usp_outline_free(struct usp_outline_row *rows);
