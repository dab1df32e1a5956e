/* Profiles without end, and sends or stores the profile of each interval. */
#pragma once

#include "agent/batch.h"
#include "record/session.h"

struct usp_agent_options {
    uint64_t interval_ns;
    struct usp_agent_identity identity;
    struct usp_endpoint endpoints[USP_PROTOCOL_COUNT]; /* one that is not wanted has no URL */
    const char *folder;                                /* for recordings, or NULL */
    char *spools;                                      /* the folder that holds each spool */
    size_t most_size;                                  /* of each spool, and of `folder` */
};

/* Runs until the target ends or a signal comes. Returns the exit status. */
int usp_agent_run(const struct usp_agent_options *options,
                  const struct usp_session_options *session_options);
