/* Compares a file's code with the bytes that a process has at its address. */
#pragma once

#include "walk/space.h"

/* Where a process's bytes come from. A zeroed one has none. */
struct usp_code_source {
    size_t (*read)(void *context, uint64_t address, size_t size, void *out);
    void *context;
    int32_t live_pid; /* if it still runs, and so may have mapped something else since; or 0 */
};

/* The source keeps the pointer `pid`. */
struct usp_code_source usp_live_code_source(int32_t *pid);

/* The pages that a loader maps for a segment of the module's file. */
struct usp_mapping usp_segment_mapping(struct usp_module *module, const struct usp_segment *segment,
                                       uint64_t bias);
/* The part of a mapping that lies within `addresses`. It may be empty. */
struct usp_mapping usp_mapping_part(const struct usp_mapping *mapping, struct usp_range addresses);

enum usp_likeness {
    USP_CODE_UNREADABLE,
    USP_CODE_DIFFERS, /* on at least one page */
    USP_CODE_EQUAL,
};

/*
 * `code` maps an open module. Sets `equal` to an stb_ds array of the runs of pages that are equal,
 * or leaves it NULL if more than one page in eight differs: that is other code, not a patched copy.
 */
enum usp_likeness usp_code_compare(const struct usp_mapping *code,
                                   const struct usp_code_source *source,
                                   struct usp_mapping **equal);
/* Compares only a few pages, for code that has been found equal before. */
bool usp_code_seems_unchanged(const struct usp_mapping *code, const struct usp_code_source *source);
/* Compares only the page that holds `address`. */
bool usp_code_page_is_equal(const struct usp_mapping *code, uint64_t address,
                            const struct usp_code_source *source);
