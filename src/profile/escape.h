/* Names come from the target and may hold any bytes. These functions make them safe to print. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/*
 * Returns a copy, from malloc, that is valid UTF-8 and safe on a terminal. Control characters,
 * those of direction too, and bytes that are not UTF-8 are written as \xNN.
 */
char *usp_printable(const char *text);
void usp_print_text(const char *text, FILE *out);

/* Returns a JSON string. Valid UTF-8 is kept as it is; other text goes through usp_printable. */
json_t *usp_json_text(const char *text);
