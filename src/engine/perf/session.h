/* Reads the rings of a target's perf events, and reports their records to a table of tasks in time
 * order.
 */
#pragma once

#include "engine/perf/events.h"
#include "engine/perf/pace.h"
#include "engine/perf/shortfall.h"
#include "input/perf_data/decoder.h"
#include "os/cgroup_watch.h"

struct usp_perf_session {
    struct usp_tasks *tasks;
    struct usp_perf_decoder decoder;

    struct usp_perf_events events;
    /* The owner of the events hears of each record through this, after the decoder. May be NULL. */
    void (*overhear)(void *owner, const struct usp_perf_event *event, struct usp_bytes record);

    struct usp_perf_pace pace;

    struct usp_cgroup_watch cgroup;
    bool has_stopped;
    uint64_t losses_taken;
    struct usp_perf_totals closed_totals; /* of the events of a cgroup that has gone */
    struct usp_perf_shortfall told;
    uint64_t next_count_ns;   /* when the events' totals are to be read again */
    uint64_t next_listing_ns; /* when the cgroup's processes are to be listed again */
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

/* As an engine's `take`. */
struct usp_raw_profile *usp_perf_session_take(struct usp_perf_session *session);
