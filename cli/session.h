/* Samples a target until it is time to stop, and gives the named samples to a sink. */
#pragma once

#include "engine_choice.h"
#include "sampling_request.h"
#include "scribe.h"
#include "target.h"

struct session {
    struct target target;
    struct sampling sampling;
    char *title;
    struct usp_summary summary; /* once it has run */

    struct scribe *scribe;
    uint64_t sample_count;
    bool has_run;
    bool has_stray_thread;
};

/* Chooses the engine and starts the target. Returns 0, or an exit status after saying why. */
int session_open(struct session *session, const struct sampling_request *request,
                 bool prints_to_stderr);
/* Returns 0, or the errno with which the sink has ended it. */
int session_run(struct session *session, const struct sampling_request *request, struct sink *sink);
/*
 * Also for one that did not open. Waits for a command, and returns `status`, or the command's if
 * that is 0. It may end the process itself, so the caller must have nothing left to write or
 * remove.
 */
int session_close(struct session *session, int status);
