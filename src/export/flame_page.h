/* Writes the self-contained HTML flame graph: the viewer's files with a call tree embedded. */
#pragma once

#include "export/call_tree.h"

#include <stdio.h>

struct usp_flame_page {
    const char *title;   /* what was profiled; any bytes */
    const char *summary; /* a few lines of plain text; any bytes */
    const char *losses;  /* likewise, on what was not sampled; or NULL */
    const struct usp_call_tree *tree;
    /* At most one of these: */
    const struct usp_profile *profile;  /* the tree's source, for its threads and times */
    const struct usp_call_tree *before; /* the same calls with other samples, to compare with */
    bool compares_shares;               /* with `before`: shares of each total, not amounts */
};

void usp_flame_page_write(const struct usp_flame_page *page, FILE *out);
