/* Fits text of any bytes into so many columns of a monospaced font, and writes it as XML text. */
#pragma once

#include "export/call_tree.h"

#include <stdio.h>

/* Text that is too long ends in an ellipsis. */
void usp_svg_write_text(const char *text, int columns, FILE *out);
/* A name that is too long loses its parameters and its outer scopes first. */
void usp_svg_write_name(const struct usp_call_info *info, int columns, FILE *out);

/* Splits text at newlines and where it is too long. Returns an stb_ds array of lines from malloc.
 */
char **usp_svg_wrap(const char *text, int columns, size_t most_lines);
