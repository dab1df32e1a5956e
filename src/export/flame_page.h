/* The self-contained HTML flame graph: the viewer's files with a call tree inside. */
#pragma once

#include "export/call_tree.h"

#include <stdio.h>

/* `title` is what was profiled; `summary` is a few lines of plain text. Both may be any bytes. */
void usp_flame_page_write(const struct usp_call_tree *tree, const char *title, const char *summary,
                          FILE *out);
