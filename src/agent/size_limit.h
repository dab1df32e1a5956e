/*
 * Estimates the largest request that a server accepts. The estimate starts from Pyroscope's
 * defaults, shrinks when the server refuses a request, and is reset from time to time.
 */
#pragma once

#include "export/split.h"

/* Zero it to initialise it. Sizes are as in `struct usp_extent`. */
struct usp_size_limit {
    size_t learnt; /* 0 until a request has been split after a refusal */
    size_t largest_accepted;
    unsigned guess_count; /* splits on suspicion since the last accepted request */
    uint64_t stale_at_ns;
};

/* Whether a request should be split before it is sent. */
bool usp_size_limit_is_exceeded(struct usp_size_limit *limit, const struct usp_extent *extent);
/* Whether a request may have failed because of its size, when the response does not say. */
bool usp_size_limit_suspects(const struct usp_size_limit *limit, size_t size);

void usp_size_limit_note_accepted(struct usp_size_limit *limit, size_t size);
void usp_size_limit_note_refused(struct usp_size_limit *limit, size_t size, bool is_certain);
