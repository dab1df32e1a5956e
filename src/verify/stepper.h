/* Runs a command an instruction at a time, with its threads and children, and has each judged. */
#pragma once

#include "os/command.h"
#include "os/live.h"
#include "process/modules.h"
#include "verify/findings.h"

struct usp_stepping {
    const char *start_function; /* NULL to start at the first instruction */
    uint64_t most_steps;
    const volatile sig_atomic_t *stop; /* set by a handler that interrupts system calls */
    void (*progress)(const struct usp_findings *findings);
};

struct usp_stepping_result {
    bool found_start; /* some module had the function */
    bool was_cut_short;
    bool met_foreign_task; /* of an architecture that is not supported, which ran unjudged */
    int command_status;    /* as a shell gives it, unless it was cut short */
};

/*
 * Releases a prepared command, and returns when all of its tasks have ended or have been killed.
 * The findings point into `modules`.
 */
bool usp_step_command(struct usp_command *command, const struct usp_stepping *options,
                      struct usp_modules *modules, struct usp_findings *findings,
                      struct usp_stepping_result *result, struct usp_error *error);
