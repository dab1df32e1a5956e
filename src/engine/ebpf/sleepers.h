/* Reads the stacks of the threads that are in the middle of a wait, without disturbing them. */
#pragma once

#include "engine/ebpf/waits.h"
#include "engine/perf/session.h"

/*
 * Gives `waits` the stack of each of these waits that it lacks, up to `most` of them. It drains the
 * session as it goes.
 */
void usp_sleepers_read(struct usp_perf_session *session, const struct usp_bpf_open_wait *open,
                       size_t most, struct usp_waits *waits);
