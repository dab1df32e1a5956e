/* Measures an encoded profile, and splits it in two for a server that limits a request's size. */
#pragma once

#include "export/message.h"

struct usp_extent {
    size_t size; /* roughly the size of the same samples as an uncompressed pprof */
    size_t sample_count;
    uint64_t start_ns; /* since 1970 */
};

struct usp_half {
    uint8_t *bytes; /* stb_ds array, gzipped if the whole is */
    double weight;  /* the sum of its samples' first values */
};

/* Both functions take untrusted bytes, and return false if those are damaged. */
struct usp_splitter {
    bool (*measure)(struct usp_bytes whole, struct usp_extent *extent);
    /* Makes half 0 or 1 of a profile with two or more samples, without unused table entries. */
    bool (*cut)(struct usp_bytes whole, unsigned which, struct usp_half *half);
};

extern const struct usp_splitter usp_pprof_splitter, usp_otlp_splitter;

/* The rest is for the splitters. */

/* Returns the range of indexes in half 0 or 1 of `count` items. */
struct usp_range usp_half_of(size_t count, unsigned which);
/*
 * Gives each half of a profile half of its time range. Pyroscope treats two profiles of a series
 * that start in the same millisecond as duplicates, and keeps only one.
 */
void usp_halve_time(uint64_t *start_ns, uint64_t *duration_ns, unsigned which);

/* The items of a message's table that are still in use, in order of first use. */
struct usp_subset {
    void **items;
    size_t item_count;
    size_t *places; /* by an item's old index: its new one plus 1, or 0 */
    void **kept;
    size_t count;
    bool *is_damaged;
};

/* Starts an empty subset of a message's repeated field. */
#define USP_SUBSET(arena, message, field, is_damaged)                                              \
    usp_subset_of(arena, (void **)(message)->field, (message)->n_##field, is_damaged)
/* Replaces the field with the subset. */
#define USP_APPLY_SUBSET(message, field, subset)                                                   \
    ((message)->field = (void *)(subset).kept, (message)->n_##field = (subset).count)

struct usp_subset usp_subset_of(struct usp_arena *arena, void **items, size_t count,
                                bool *is_damaged);
/* Keeps an item, and returns its new index. An index that is out of range sets `is_damaged`. */
size_t usp_subset_keep(struct usp_subset *subset, uint64_t index);
