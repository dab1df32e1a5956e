/* .eh_frame_hdr: the functions of .eh_frame, sorted by address. Nothing here allocates. */
#pragma once

#include "cfi/dwarf.h"

/* Both count from the start of .eh_frame_hdr. */
struct usp_eh_frame_entry {
    int32_t function;
    int32_t fde;
};

struct usp_eh_frame_index {
    uint64_t address;
    struct usp_bytes entries;
    size_t count; /* 0 if it has no table that can be used */
    size_t size;  /* in bytes, up to the end of the entries */
};

/* Returns the address that the header gives for .eh_frame, or 0. */
uint64_t usp_eh_frame_index_read(struct usp_dwarf_section *header,
                                 struct usp_eh_frame_index *index);

/* How many functions start at or before `address`. */
size_t usp_eh_frame_index_count_up_to(const struct usp_eh_frame_index *index, uint64_t address);

USP_INLINE struct usp_eh_frame_entry
usp_eh_frame_index_entry(const struct usp_eh_frame_index *index, size_t i)
{
    struct usp_eh_frame_entry entry;
    struct usp_cursor cursor = usp_cursor_at(index->entries, i * sizeof entry);
    usp_read_into(&cursor, sizeof entry, &entry);
    return entry;
}

USP_INLINE uint64_t usp_eh_frame_index_start(const struct usp_eh_frame_index *index, size_t i)
{
    return index->address + (uint64_t)(int64_t)usp_eh_frame_index_entry(index, i).function;
}

USP_INLINE uint64_t usp_eh_frame_index_fde(const struct usp_eh_frame_index *index, size_t i)
{
    return index->address + (uint64_t)(int64_t)usp_eh_frame_index_entry(index, i).fde;
}
