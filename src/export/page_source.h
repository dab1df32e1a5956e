/*
 * The source text in the HTML page. A page is made to be shared, so it holds only excerpts: a few
 * lines around each sampled line, the hottest first, up to a limit on their size.
 */
#pragma once

#include "export/page_content.h"

#include <stdio.h>

/* Writes members of the page's JSON object. The page must have a profile and a `source_search`. */
void usp_page_write_source(const struct usp_flame_page *page, FILE *out);
