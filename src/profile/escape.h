/* Names come from the target and may hold any bytes. These calls keep them text. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/*
 * A copy, from malloc, that is valid UTF-8 and safe on a terminal: control characters and bytes
 * that are not UTF-8 are spelled \xNN.
 */
char *usp_printable(const char *text);
void usp_print_text(const char *text, FILE *out);

/* A JSON string. Valid UTF-8 stays as it is; other text is first made printable. */
json_t *usp_json_text(const char *text);
