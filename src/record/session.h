/*
 * One run of the profiler: starts a target and an engine, samples on the calling thread until it is
 * time to stop, and passes the samples to a sink through the writer (writer.h). Call open, run and
 * close, in that order.
 */
#pragma once

#include "engine/engine.h"
#include "record/target.h"
#include "record/writer.h"

struct usp_session_options {
    char **argv;                     /* the command; NULL if `sampling` names the target */
    bool prints_to_stderr;           /* the command's standard output goes to standard error */
    const struct usp_engine *engine; /* NULL for the best one that works */
    struct usp_engine_options sampling;
    uint64_t duration_ns; /* 0 to run until the target ends */
    const char *title;    /* NULL to derive a title from the target */
    enum usp_naming naming;
};

struct usp_session {
    struct usp_session_options options;
    struct usp_target target;
    const struct usp_engine *engine;
    void *engine_state;
    char *title;
    struct usp_summary summary; /* filled in by usp_session_run */
    struct usp_writer *writer;
    uint64_t sample_count;
    uint64_t elapsed_ns; /* for how long usp_session_run sampled */
    bool has_run;
    bool has_abandoned_thread;
};

/* Creates an engine and starts the target. On failure, logs the reason and returns false. */
bool usp_session_open(struct usp_session *session, const struct usp_session_options *options);
/* Returns 0, or the errno of the sink's failure, which also ends sampling. */
int usp_session_run(struct usp_session *session, struct usp_sink *sink);
/*
 * Waits for the command, if there is one. Returns `status`, or the command's status if `status` is
 * 0. Call this even if the session did not open. It calls _exit if a background thread is stuck, so
 * the caller must have nothing left to write or remove.
 */
int usp_session_close(struct usp_session *session, int status);
