#include "runtime/remote_glimpser.h"

#include "base/alloc.h"

bool usp_glimpser_fetch(struct usp_glimpser *glimpser, uint64_t address, size_t size, void *out)
{
    const struct usp_remote *remote = ((struct usp_remote_glimpser *)glimpser)->remote;
    return usp_remote_bytes(remote, address, size, out).size == size;
}

bool usp_glimpser_put(struct usp_glimpser *glimpser, struct usp_glimpsed frame)
{
    struct usp_remote_glimpser *taker = (struct usp_remote_glimpser *)glimpser;
    if (arrlenu(taker->frames) == USP_MOST_GLIMPSED)
        return false;
    arrput(taker->frames, frame);
    return true;
}

struct usp_glimpse usp_glimpse_take(struct usp_remote_glimpser *taker,
                                    struct usp_glimpse_steps steps, uint64_t thread_pointer)
{
    struct usp_glimpser *glimpser = &taker->glimpser;
    if (!glimpser->recipe.kind || !thread_pointer)
        return (struct usp_glimpse){0};
    USP_CLEAR(taker->frames);
    usp_glimpser_forget(glimpser);
    glimpser->thread_pointer = thread_pointer;
    glimpser->end = USP_GLIMPSE_BROKEN;
    bool goes_on = steps.begin(glimpser);
    for (size_t i = 0; goes_on && i < USP_MOST_GLIMPSE_STEPS; i++)
        goes_on = steps.step(glimpser);
    return (struct usp_glimpse){taker->frames, arrlenu(taker->frames), glimpser->end};
}
