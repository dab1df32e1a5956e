/* Builds protobuf-c's messages in an arena, and packs them. */
#pragma once

#include "base/alloc.h"
#include "base/arena.h"

#include <protobuf-c/protobuf-c.h>
#include <stdio.h>

/* NOLINTBEGIN(bugprone-macro-parentheses, bugprone-sizeof-expression) */
/* Creates an empty message. `type` is protobuf-c's lower-case name for it. */
#define USP_MESSAGE(arena, type) usp_message_create(arena, &type##__descriptor)
/* Allocates room for `most` items in a repeated field. */
#define USP_RESERVE(arena, message, field, most)                                                   \
    ((message)->field = usp_arena_alloc(arena, ((most) + 1) * sizeof *(message)->field))
#define USP_APPEND(message, field, item) ((message)->field[(message)->n_##field++] = (item))
/* NOLINTEND(bugprone-macro-parentheses, bugprone-sizeof-expression) */

void *usp_message_create(struct usp_arena *arena, const ProtobufCMessageDescriptor *type);
/* Returns an stb_ds array. */
uint8_t *usp_message_pack(const ProtobufCMessage *message, bool is_gzipped);
/* Whether a packed message is also gzipped. */
bool usp_message_is_gzipped(struct usp_bytes bytes);
/* Unpacks a message, gzipped or not, into the arena. Returns NULL if it is damaged. */
void *usp_message_unpack(struct usp_arena *arena, const ProtobufCMessageDescriptor *type,
                         struct usp_bytes bytes);
/* Writes a packed message, and frees it. */
void usp_message_write(uint8_t *bytes, FILE *out);
