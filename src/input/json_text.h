/*
 * Finds where JSON values start and end, without parsing them. Most of a jsonl file is frames that
 * it has had before, so this lets the reader parse each of those only once.
 */
#pragma once

#include "base/cursor.h"

/* Skips blanks and byte order marks, and returns the next byte without taking it; or 0. */
uint8_t usp_json_peek(struct usp_cursor *text);
/* Takes the next byte that is not blank, if it is `wanted`. */
bool usp_json_take(struct usp_cursor *text, uint8_t wanted);
/*
 * Takes the next value, and returns its text. It fails the cursor if the value does not end before
 * a line that starts with "{", so that one bad line costs no other.
 */
struct usp_bytes usp_json_value(struct usp_cursor *text);

/* Visits the items of an array, or the members of an object. */
struct usp_json_items {
    struct usp_cursor *text;
    uint8_t closer;
    bool has_started;
};

/* Takes the bracket `opener`, or fails the cursor. */
struct usp_json_items usp_json_open(struct usp_cursor *text, uint8_t opener);
/*
 * Returns whether another value follows, which the caller must take. In an object, `key` gets the
 * member's name, as it is written between its quotes.
 */
bool usp_json_next(struct usp_json_items *items, struct usp_bytes *key);
