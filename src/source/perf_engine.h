/* Samples running tasks through perf events, and unwinds each sample where it lies in the ring. */
#pragma once

#include "source/perf_tracker.h"

struct usp_perf_engine_options {
    int32_t pid;
    bool starts_at_exec; /* `pid` is a command that has yet to run */
    unsigned frequency;  /* 0 for the default */
};

/* Returns NULL, with the cause and the remedy in `error`. `tracker` gets all that is sampled. */
struct usp_perf_engine *usp_perf_engine_create(const struct usp_perf_engine_options *options,
                                               struct usp_perf_tracker *tracker,
                                               struct usp_error *error);
void usp_perf_engine_destroy(struct usp_perf_engine *engine);

/* Becomes readable when there is enough to drain. */
int usp_perf_engine_fd(const struct usp_perf_engine *engine);
void usp_perf_engine_drain(struct usp_perf_engine *engine);
/* Ends sampling, drains what is left, and notes any CPU time that the samples leave out. */
void usp_perf_engine_stop(struct usp_perf_engine *engine);

/* For the user: "cpu-clock at 999 Hz", and what is left out. From malloc. */
char *usp_perf_engine_describe(const struct usp_perf_engine *engine);
