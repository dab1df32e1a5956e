/* A plan's events on a target, and their rings, whose records it gives to a tracker in time order.
 */
#pragma once

#include "engine/perf/anchors.h"
#include "engine/perf/open.h"
#include "engine/perf/pace.h"
#include "engine/perf/refinement.h"
#include "engine/perf/shortfall.h"
#include "input/perf_data/decoder.h"
#include "os/cgroup_watch.h"

struct usp_perf_session {
    struct usp_perf_tracker *tracker;

    /* Its owner sets these before it is opened. */
    struct usp_perf_plan plan;
    int program_fd;          /* a BPF program for the sampler to run, or -1 */
    size_t sample_ring_size; /* for each CPU, at most; 0 if the sampler writes nothing */
    bool wakes_at_news;      /* at once, so that a file is opened while it is still there */
    void *owner;
    void (*drain)(void *owner);
    /* Hears of each process of the target that is there already. May be NULL. */
    void (*admit)(void *owner, int32_t pid);
    /* Hears of each record once the tracker has. May be NULL. */
    void (*overhear)(void *owner, const struct usp_perf_event *event, struct usp_bytes record);

    int epoll_fd; /* readable when there is much to follow */
    struct usp_perf_channel *channels;
    struct usp_perf_attachment *attachments;
    struct usp_perf_anchors anchors;
    struct usp_perf_pace pace;
    struct usp_perf_refinement refinement;
    struct usp_cgroup_watch cgroup;
    bool has_stopped;
    uint64_t losses_taken;
    struct usp_perf_totals closed_totals; /* of the events of a cgroup that has gone */
    struct usp_perf_shortfall told;
    uint64_t next_count_ns; /* when the events' totals are to be read again */
};

/* It must not move from here on. Fails if this machine cannot be recorded. */
bool usp_perf_session_init(struct usp_perf_session *session,
                           const struct usp_engine_options *options, struct usp_error *error);
void usp_perf_session_deinit(struct usp_perf_session *session);

/* Starts the events, or has them start at exec. */
bool usp_perf_session_open(struct usp_perf_session *session,
                           const struct usp_engine_options *options, struct usp_error *error);
/* Ends them. What they have written is still to be followed. */
void usp_perf_session_stop(struct usp_perf_session *session);

/*
 * A mapping's record is written before its code can run. So a sample taken before `limit_ns` finds
 * its mappings in whichever ring, provided that the rings were refreshed after that instant.
 */
void usp_perf_session_refresh(struct usp_perf_session *session);
void usp_perf_session_follow(struct usp_perf_session *session, uint64_t limit_ns);
/* Ends a drain, and sees to it that the next comes soon enough. */
void usp_perf_session_rest(struct usp_perf_session *session, uint64_t samples_a_second);

void usp_perf_session_note(struct usp_perf_session *session, const char *text);
/* As an engine's `take`. */
struct usp_profile *usp_perf_session_take(struct usp_perf_session *session);
