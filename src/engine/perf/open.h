/* Finds the best perf events that this kernel and user are allowed, and explains a refusal. */
#pragma once

#include "engine/engine.h"
#include "os/perf_record.h"

enum {
    /* The most that a record's 16-bit size leaves room for. */
    USP_PERF_STACK_COPY_SIZE = 65528
};

struct usp_perf_plan {
    struct usp_perf_event sampler;
    /* Mappings, forks and exits come apart from samples, which could crowd them out. */
    struct usp_perf_event watcher;
    struct perf_event_attr anchor; /* see perf_anchors.h */
    bool is_refined;               /* see perf_refinement.h */
};

/* These try events on this process. The plan's names are static. */
bool usp_perf_plan(const struct usp_engine_options *options, const struct usp_arch *arch,
                   struct usp_perf_plan *plan, struct usp_error *error);
/*
 * The sampler is to run a BPF program. For CPU time it is an event for each CPU whatever the
 * target, and the program drops other tasks. For waits it also records each switch of tasks.
 */
bool usp_perf_plan_for_program(const struct usp_engine_options *options, struct usp_perf_plan *plan,
                               struct usp_error *error);

/* As perf_event_open(2). */
int usp_perf_open(const struct perf_event_attr *attr, int tid, int cpu);
int usp_perf_open_cgroup(const struct perf_event_attr *attr, int folder_fd, int cpu);
/* An event that records nothing, and owns a ring that others write to. */
int usp_perf_open_ring_owner(int cpu, size_t wakeup_bytes);
/* Says, from errno, why an event on `tid` was refused (0 is this process). Returns false. */
bool usp_perf_explain_refusal(int tid, struct usp_error *error);
/* The same for a cgroup's folder, or with NULL for the whole machine. */
bool usp_perf_explain_wide_refusal(const char *cgroup, struct usp_error *error);
