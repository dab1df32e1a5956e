/* Encodes a profile as a self-contained chunk of bytes. See docs/recording-format.md. */
#pragma once

#include "profile/profile.h"

enum usp_chunk_table {
    USP_CHUNK_STRINGS = 1,
    USP_CHUNK_MODULES,
    USP_CHUNK_LINES,
    USP_CHUNK_LOCATIONS,
    USP_CHUNK_FRAMES,
    USP_CHUNK_NODES,
    USP_CHUNK_TRACES,
    USP_CHUNK_SAMPLES,
    USP_CHUNK_FACTS,
    USP_CHUNK_NOTES,
    USP_CHUNK_KINDS,
    USP_CHUNK_VALUE_TYPES,
    USP_CHUNK_LABELS,
    USP_CHUNK_TABLE_COUNT
};

/* Returns an stb_ds array. The profile must have `keeps_samples` set. */
uint8_t *usp_chunk_encode(const struct usp_profile *profile);

/* Adds the chunk's contents to `profile`. Returns false if they are malformed. */
bool usp_chunk_decode(struct usp_bytes chunk, struct usp_profile *profile);
/* Adds `chunk` to `whole` by encoding and decoding it, so the result matches a recording's. */
void usp_chunk_merge(const struct usp_profile *chunk, struct usp_profile *whole);
