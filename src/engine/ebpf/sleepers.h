/* Finds the threads that were waiting before the recording began, and so gave no sample. */
#pragma once

#include "engine/ebpf/program.h"
#include "engine/ebpf/waits.h"
#include "engine/perf/session.h"

/* Adds those threads to `waits`, and keeps draining the session meanwhile. */
void usp_sleepers_add(struct usp_perf_session *session, const struct usp_bpf_program *program,
                      const struct usp_engine_options *options, struct usp_waits *waits);
/* Replaces the stack of the wait that `sample` began, if its thread is still in that wait. */
void usp_sleeper_retake(const struct usp_bpf_program *program, const struct usp_bpf_sample *sample,
                        struct usp_waits *waits);
