/* What --engine and --mode ask for, and the engine that then samples. */
#pragma once

#include "cli.h"

#include "source/engine.h"

struct sampling {
    const struct usp_engine *engine; /* NULL until it is chosen, for auto */
    void *state;
};

/* These return 0, or an exit status after saying why. */
int parse_engine(const struct verb *verb, const char *name, const struct usp_engine **engine);
int parse_mode(const struct verb *verb, const char *name, enum usp_sampling_mode *mode);
/* Creates the engine that was asked for, or else the best that has the mode and is permitted. */
int choose_engine(const struct verb *verb, const struct usp_engine_options *options,
                  bool runs_script, struct sampling *sampling);
