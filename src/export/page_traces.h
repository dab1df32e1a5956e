/* The samples in the HTML page: their traces, threads, waits and times. */
#pragma once

#include "export/page_content.h"

#include <stdio.h>

/* Builds the page's tree. It also has the stacks of the wakers, each as one sample of no weight. */
void usp_page_tree_init(struct usp_call_tree *tree, struct usp_profile *profile);

/* Writes members of the page's JSON object. */
void usp_page_write_traces(const struct usp_flame_page *page, FILE *out);
