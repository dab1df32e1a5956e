/* Opens a plan's events on a target: a command, a process and its descendants, or every CPU. */
#pragma once

#include "engine/perf/anchors.h"
#include "engine/perf/open.h"
#include "engine/perf/refinement.h"
#include "os/perf_ring.h"
#include "process/tasks.h"

/* One of the plan's events on one CPU, and the ring that all its attachments write to. */
struct usp_perf_channel {
    struct usp_perf_ring ring; /* has no descriptor if the event writes no samples */
    int output_fd;             /* of the ring that its attachments write to, or -1 */
    const struct usp_perf_event *event;
    int cpu;
    struct usp_bytes oldest;
    uint64_t oldest_ns;
};

struct usp_perf_attachment {
    int fd;
    bool counts_time; /* its running time is the target's CPU time */
};

struct usp_perf_events {
    /* The engine sets these before usp_perf_events_open. */
    struct usp_perf_plan plan;
    int program_fd;          /* a BPF program for the sampler to run, or -1 */
    size_t sample_ring_size; /* for each CPU, at most; 0 if the sampler writes nothing */
    bool wakes_at_sideband;  /* at once, so that a file is opened before it is deleted */
    void *owner;
    void (*drain)(void *owner);
    /* Called for each process of the target that already exists. May be NULL. */
    void (*admit)(void *owner, int32_t pid);
    /* Called when those are all in the table of tasks, before any CPU is sampled. May be NULL. */
    void (*on_attached)(void *owner);

    struct usp_tasks *tasks;
    int epoll_fd;                            /* readable when a ring has reached its watermark */
    struct usp_perf_channel *channels;       /* stb_ds array */
    struct usp_perf_attachment *attachments; /* stb_ds array */
    struct usp_perf_anchors anchors;
    struct usp_perf_refinement refinement;
};

/* `events` must not move after this call. */
void usp_perf_events_init(struct usp_perf_events *events, struct usp_tasks *tasks);
void usp_perf_events_deinit(struct usp_perf_events *events);

/* Opens the rings, and starts the events or has them start at exec. */
bool usp_perf_events_open(struct usp_perf_events *events, const struct usp_engine_options *options,
                          struct usp_error *error);
/* Opens the per-CPU events. If `cgroup` is not NULL, they count only that cgroup's tasks. */
bool usp_perf_events_attach_cpus(struct usp_perf_events *events, const char *cgroup,
                                 struct usp_error *error);
/* Closes the events, and keeps the rings. */
void usp_perf_events_detach(struct usp_perf_events *events);
