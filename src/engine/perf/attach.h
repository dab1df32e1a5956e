/* Opens a session's events on its target: a command, a process and all below it, or every CPU. */
#pragma once

#include "engine/perf/session.h"
#include "os/perf_ring.h"

enum {
    USP_PERF_ANY = -1 /* task or CPU */
};

/* One of the plan's events on one CPU, and the ring that all its attachments write to. */
struct usp_perf_channel {
    struct usp_perf_ring ring; /* with no descriptor if its event writes no samples */
    int output_fd;             /* of the ring that its attachments write to, or -1 */
    const struct usp_perf_event *event;
    int cpu;
    struct usp_bytes oldest;
    uint64_t oldest_ns;
};

struct usp_perf_attachment {
    int fd;
    bool counts_time; /* of the target */
};

/* Opens the events that are for each CPU: with `cgroup`, only for that folder's tasks. */
bool usp_perf_attach_cpus(struct usp_perf_session *session, const char *cgroup,
                          struct usp_error *error);
/* The session's channels are open. Even on failure, it has attachments to close. */
bool usp_perf_attach(struct usp_perf_session *session, const struct usp_engine_options *options,
                     struct usp_error *error);
