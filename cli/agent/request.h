/* What the arguments and the environment of `agent` ask for. */
#pragma once

#include "parcels.h"
#include "sampling_request.h"

struct agent_request {
    struct sampling_request sampling;
    uint64_t interval_ns;
    struct identity identity;
    struct endpoint endpoints[PROTOCOL_COUNT]; /* one that is not wanted has no URL */
    const char *folder;                        /* for recordings, or NULL */
    char *spools;
    size_t most_size; /* of each folder */
};

/* Returns 0, or an exit status after saying why. Deinitialise it even then. */
int parse_agent_request(int argc, char **argv, struct agent_request *request);
void agent_request_deinit(struct agent_request *request);
