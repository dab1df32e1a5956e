/*
 * Walks a Protocol Buffers message in place. Unpacking a whole profile would take dozens of times
 * its size in memory, and its samples are needed only one at a time.
 */
#pragma once

#include "base/cursor.h"

enum usp_wire_type {
    USP_WIRE_VARINT = 0,
    USP_WIRE_64_BITS = 1,
    USP_WIRE_BYTES = 2,
    USP_WIRE_32_BITS = 5,
};

struct usp_wire_field {
    uint64_t number;
    enum usp_wire_type type;
    uint64_t value;         /* of a varint; else 0 */
    struct usp_bytes bytes; /* of a varint too, so that it reads as a packed list of one */
};

/* Returns false at the end of the message, or after failing the cursor. */
static inline bool usp_wire_next(struct usp_cursor *message, struct usp_wire_field *field)
{
    if (!usp_cursor_left(message))
        return false;
    uint64_t tag = usp_read_uleb(message);
    *field = (struct usp_wire_field){.number = tag >> 3, .type = tag & 7};
    const uint8_t *start = message->next;
    if (field->type == USP_WIRE_VARINT) {
        field->value = usp_read_uleb(message);
        field->bytes = (struct usp_bytes){start, (size_t)(message->next - start)};
    } else if (field->type == USP_WIRE_BYTES) {
        field->bytes = usp_read_bytes(message, usp_read_uleb(message));
    } else if (field->type == USP_WIRE_64_BITS || field->type == USP_WIRE_32_BITS) {
        usp_skip(message, field->type == USP_WIRE_64_BITS ? sizeof(uint64_t) : sizeof(uint32_t));
    } else {
        usp_cursor_fail(message);
    }
    if (!field->number)
        usp_cursor_fail(message);
    return !message->failed;
}

enum {
    USP_WIRE_NUMBERS = 8
};

/* A message's varints, by their field numbers. */
struct usp_wire_numbers {
    uint64_t of[USP_WIRE_NUMBERS];
    bool failed;
};

static inline struct usp_wire_numbers usp_wire_numbers(struct usp_bytes bytes)
{
    struct usp_wire_numbers numbers = {0};
    struct usp_cursor message = usp_cursor_over(bytes);
    for (struct usp_wire_field field; usp_wire_next(&message, &field);)
        if (field.number < USP_WIRE_NUMBERS)
            numbers.of[field.number] = field.value;
    numbers.failed = message.failed;
    return numbers;
}
