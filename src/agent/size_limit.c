#include "agent/size_limit.h"

#include "base/clock.h"

enum {
    /* Half of Pyroscope's burst size, which it measures differently and shares among clients. */
    USUAL_SIZE = 1 << 20,
    MOST_SAMPLES = 16000,
    /* Each part repeats the names, so tiny parts would only add to an overloaded server's load. */
    SMALLEST_GUESS = 64 << 10,
    MOST_GUESSES = 10,
    MEMORY_S = 600, /* a server's limits can change */
};

bool usp_size_limit_is_exceeded(struct usp_size_limit *limit, const struct usp_extent *extent)
{
    if (usp_now_ns() > limit->stale_at_ns)
        *limit = (struct usp_size_limit){.stale_at_ns = usp_now_ns() + MEMORY_S * USP_NS_PER_S};
    return extent->size > (limit->learnt ?: USUAL_SIZE) || extent->sample_count > MOST_SAMPLES;
}

bool usp_size_limit_suspects(const struct usp_size_limit *limit, size_t size)
{
    return size > limit->largest_accepted && limit->guess_count < MOST_GUESSES;
}

void usp_size_limit_note_accepted(struct usp_size_limit *limit, size_t size)
{
    limit->largest_accepted = USP_MAX(limit->largest_accepted, size);
    limit->guess_count = 0;
}

void usp_size_limit_note_refused(struct usp_size_limit *limit, size_t size, bool is_certain)
{
    size_t least = is_certain ? 1 : USP_MAX(limit->largest_accepted, SMALLEST_GUESS);
    limit->learnt = USP_MAX(size - size / 4, least);
    limit->guess_count += !is_certain;
}
