/* Writes the self-contained HTML flame graph: the viewer's files with a call tree embedded. */
#pragma once

#include "export/page_content.h"

#include <stdio.h>

void usp_flame_page_write(const struct usp_flame_page *page, FILE *out);
