/*
 * A stretch of machine code under analysis. Places in it are offsets, with the mode bit.
 * When memory runs out, it loses all its code, and so every pass over it comes to an end.
 */
#pragma once

#include "base/intern.h"
#include "cfi/code/frame_state.h"

/* What is known of one byte. */
enum usp_mark {
    USP_MARK_ENTRY = 1 << 0, /* a function starts here for sure: it is called, or named */
    USP_MARK_LIKELY_ENTRY = 1 << 1,
    USP_MARK_JUMPED_TO = 1 << 2,
    USP_MARK_COVERED = 1 << 3,   /* part of an instruction that has been reached */
    USP_MARK_POSTPONED = 1 << 4, /* follows a call that may not return */
    USP_MARK_EXAMINED = 1 << 5,  /* of an entry: whether it returns has been asked... */
    USP_MARK_RETURNS = 1 << 6,   /* ...and it does */
    USP_MARK_DATA = 1 << 7,      /* seems a literal or a switch's table; it is also covered */
};

struct usp_site {
    struct usp_instruction instruction;
    uint32_t state; /* an index into `states`; 0 until it is reached */
    uint32_t visit; /* the last search that came by */
};

struct usp_region {
    const struct usp_arch *arch;
    uint64_t address;
    struct usp_bytes code;
    uint8_t *marks;
    uint32_t *site_numbers; /* by offset: an index into `sites`; 0 until it is decoded */
    struct usp_site *sites;
    struct usp_site spare_site; /* stands in for one that there was no memory for */
    struct usp_frame_state *states;
    struct usp_intern_set state_set;
    uint32_t entry_state;
    uint32_t last_visit;
    struct usp_path *paths; /* the probe's, kept for their memory */
};

void usp_region_init(struct usp_region *region, const struct usp_arch *arch, uint64_t address,
                     struct usp_bytes code);
void usp_region_deinit(struct usp_region *region);

static inline bool usp_region_holds(const struct usp_region *region, uint64_t offset)
{
    return offset < region->code.size;
}

/* Where a direct call, jump or branch goes; outside the region for any other. */
static inline uint64_t usp_region_target(const struct usp_region *region,
                                         const struct usp_instruction *instruction)
{
    return instruction->target ? instruction->target - region->address : UINT64_MAX;
}

/* The place of the instruction that starts at these bytes, in the mode that they seem to have. */
uint64_t usp_region_with_mode(const struct usp_region *region, uint64_t offset);
void usp_region_mark(struct usp_region *region, uint64_t offset, size_t size, unsigned marks);

/* Decodes on first use. The result holds until the next call. */
struct usp_site *usp_region_site(struct usp_region *region, uint64_t offset);
uint32_t usp_region_state(struct usp_region *region, const struct usp_frame_state *state);

/* The first offset from this one on that is not padding, or is an entry. */
uint64_t usp_region_skip_padding(struct usp_region *region, uint64_t offset);
/* Whether the function at `offset` has a path to a return on which no call is in doubt. */
bool usp_region_surely_returns(struct usp_region *region, uint64_t offset);
