/* Reads the stacks of the threads that are in the middle of a wait, without disturbing them. */
#pragma once

#include "engine/ebpf/waits.h"
#include "engine/perf/session.h"

/* Set the first three members, and zero the rest. Each function drains the session as it goes. */
struct usp_sleepers {
    struct usp_perf_session *session;
    struct usp_waits *waits;
    const int32_t *ignored_pid;
    uint64_t next_look_ns;
};

/*
 * A runtime's frames are named from its process, which may end as soon as the wait does. This reads
 * such threads early. Call it often: it limits its own cost.
 */
void usp_sleepers_read_early(struct usp_sleepers *sleepers);
/* Writes the time so far of each long wait or, at the end of a recording, of every wait. */
void usp_sleepers_slice(struct usp_sleepers *sleepers, bool is_end);
