/*
 * Once a function has returned, its return address lies below SP, where no sample holds it. The
 * frame that it returned to is still there, so the call can often be found in that function's code.
 */
#pragma once

#include "walk/call_graph.h"

enum {
    USP_MOST_SITES = 48,
    USP_CACHED_SITES_BITS = 9
};

/* The calls in one function that can lead to another. */
struct usp_call_sites {
    uint64_t caller; /* each is the start of its function */
    uint64_t callee;
    uint64_t stamp;
    size_t count;
    bool lacks_sure; /* some did not fit */
    bool lacks_unsure;
    struct usp_call_site {
        uint32_t block; /* each is from `caller`: where the straight code before the call starts, */
        uint32_t end : 31; /* and its return address */
        uint32_t is_sure : 1;
    } sites[USP_MOST_SITES];
};

/* Direct-mapped. A zeroed cache is empty. */
struct usp_site_cache {
    struct usp_call_sites entries[1 << USP_CACHED_SITES_BITS];
};

/*
 * The snapshot's PC is a return, and its other registers are those after it. The return address of
 * the caller's own frame is taken to be at `slot`. Returns the number of calls that fit all this,
 * as 0, 1 or more. If there is one, it sets `return_address`.
 */
unsigned usp_find_lost_return(struct usp_call_graph *graph, struct usp_site_cache *cache,
                              const struct usp_snapshot *snapshot, uint64_t slot,
                              uint64_t *return_address);
