/* How large a request a server takes: Pyroscope's defaults, or less once it has refused one. */
#pragma once

#include "export/split.h"

/* A zeroed one is ready. Sizes are those of a `struct usp_extent`. */
struct usp_size_limit {
    size_t learnt; /* 0 until a request has been split after a refusal */
    size_t largest_accepted;
    unsigned guess_count; /* requests split on suspicion since one was last accepted */
    uint64_t stale_at_ns;
};

/* Whether a request should be split without being tried. */
bool usp_size_limit_is_exceeded(struct usp_size_limit *limit, const struct usp_extent *extent);
/* Whether size may be why a request has failed, where the answer does not tell. */
bool usp_size_limit_suspects(const struct usp_size_limit *limit, size_t size);

void usp_size_limit_note_accepted(struct usp_size_limit *limit, size_t size);
void usp_size_limit_note_refused(struct usp_size_limit *limit, size_t size, bool is_certain);
