/* Writes the pieces of the JSON that the HTML page holds. viewer/profile.js describes the whole. */
#pragma once

#include <stdint.h>
#include <stdio.h>

/* Writes a JSON string that is safe in a script element. The text may hold any bytes. */
void usp_page_text(const char *text, FILE *out);
/* Writes a JSON array of strings. */
void usp_page_texts(const char *const *texts, size_t count, FILE *out);

/*
 * A list of numbers is packed into a JSON string: see viewer/numbers.js. It is a member of an
 * object, and never the first. The caller holds the stream's lock.
 */
void usp_page_list_begin(const char *key, FILE *out);
void usp_page_list_add(uint64_t number, FILE *out);
void usp_page_list_end(FILE *out);
