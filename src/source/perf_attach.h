/* Opens a session's events on its target: a command, a process and all below it, or every CPU. */
#pragma once

#include "source/perf_ring.h"
#include "source/perf_session.h"

enum {
    USP_PERF_ANY = -1 /* task or CPU */
};

/* One of the plan's events on one CPU, and the ring that all its attachments write to. */
struct usp_perf_channel {
    struct usp_perf_ring ring; /* with no descriptor if its event writes nothing */
    const struct usp_perf_event *event;
    int cpu;
    struct usp_bytes oldest;
    uint64_t oldest_ns;
};

struct usp_perf_attachment {
    int fd;
    bool is_sampler;
};

/* The session's channels are open. Even on failure, it has attachments to close. */
bool usp_perf_attach(struct usp_perf_session *session, const struct usp_engine_options *options,
                     struct usp_error *error);
