/*
 * Reads objects in V8's heap. Values are tagged, as V8 holds them. Anything that cannot be read
 * comes back as 0, or empty.
 */
#pragma once

#include "runtime/v8/capture.h"
#include "runtime/v8/instance.h"

enum {
    USP_V8_NO_TYPE = -2
};

static inline int32_t usp_v8_small_integer(uint64_t value)
{
    return (int32_t)(value >> 32);
}

static inline uint64_t usp_v8_field(const struct usp_v8 *v8, uint64_t object, int64_t offset)
{
    return usp_v8_is_object(object)
               ? usp_remote_word(v8->reader.remote, object - USP_V8_HEAP_TAG + (uint64_t)offset)
               : 0;
}

int32_t usp_v8_type_of_map(const struct usp_v8 *v8, uint64_t map);
int32_t usp_v8_type(const struct usp_v8 *v8, uint64_t value);
/* Returns an item of any kind of fixed array. A weak reference comes back as a strong one. */
uint64_t usp_v8_item(const struct usp_v8 *v8, uint64_t array, int32_t index);
/* Copies a byte array, whose contents start at `offset` in the object, to an stb_ds array. */
uint8_t *usp_v8_bytes(const struct usp_v8 *v8, uint64_t array, int32_t offset);

/* Appends a string's first `most` UTF-16 units to an stb_ds array. Fails if it is no string. */
bool usp_v8_units(const struct usp_v8 *v8, uint64_t string, size_t most, uint16_t **units);
/* Returns the string as UTF-8, interned in the process's infos; or NULL if it is no string. */
const char *usp_v8_text(const struct usp_v8 *v8, uint64_t string);
