/* Starts a command in two steps, so that an engine can attach to it before it runs. */
#pragma once

#include "base/error.h"

#include <signal.h>

struct usp_command {
    pid_t pid;
    /* A socket to the child. One byte releases the child, which sends back errno if exec fails. */
    int gate;
};

struct usp_command_options {
    char *const *argv;
    sigset_t signal_mask;
    bool prints_to_stderr; /* its standard output goes to standard error */
    /* If this is not NULL, the pauser is started too, and its tracer is the command's parent. */
    struct usp_pauser *pauser;
};

/* Forks the child, which then waits for usp_command_release. */
bool usp_command_prepare(struct usp_command *command, const struct usp_command_options *options,
                         struct usp_error *error);
/* Lets the child exec. Returns 0 once the command runs, or else the errno of the failure. */
int usp_command_release(struct usp_command *command);
/* Ends a child that was not released, or that could not run the command. */
void usp_command_abandon(struct usp_command *command);

/* Converts a wait status to the exit status that a shell would report. */
int usp_exit_status(int wait_status);
