/* What the arguments of `record` ask for. */
#pragma once

#include "profile/namer.h"
#include "source/engine.h"

struct request {
    const struct usp_engine *engine; /* NULL for auto */
    struct usp_engine_options sampling;
    uint64_t duration_ns;
    char **argv;
    char *cgroup; /* its folder, from malloc */
    bool takes_machine;
    const char *output_path;
    enum usp_naming naming;
    bool shows_statistics;
};

/* Returns 0, or an exit status after saying why. */
int parse_record_request(int argc, char **argv, struct request *request);
