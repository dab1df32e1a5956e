/* What an HTML page shows. */
#pragma once

#include "export/call_tree.h"
#include "symbol/search_path.h"

struct usp_flame_page {
    const char *title;   /* what was profiled; any bytes */
    const char *summary; /* a few lines of plain text; any bytes */
    const char *losses;  /* likewise, on what was not sampled; or NULL */
    const char *filters; /* the options that left samples or frames out; or NULL */
    const struct usp_call_tree *tree;
    /* At most one of these: */
    struct usp_profile *profile;        /* the tree's source, for its threads and times */
    const struct usp_call_tree *before; /* the same calls with other samples, to compare with */
    bool compares_shares;               /* with `before`: shares of each total, not amounts */
    /* With `profile`: where to look for source files. NULL leaves source out of the page. */
    const struct usp_search_path *source_search;
};
