/* A command that is started in two steps, so that an engine can attach before it runs. */
#pragma once

#include "base/error.h"

#include <signal.h>

struct usp_command {
    pid_t pid;
    int gate; /* a socket to the child: one byte lets it go, and a failed exec answers with errno */
};

struct usp_command_options {
    char *const *argv;
    sigset_t signal_mask;
    bool prints_to_stderr;     /* in place of standard output */
    struct usp_pauser *pauser; /* if not NULL, this is started, and its tracer is the parent */
};

/* The child waits to be released. */
bool usp_command_prepare(struct usp_command *command, const struct usp_command_options *options,
                         struct usp_error *error);
/* Returns 0 once the command runs, or else why it could not be run, as an errno. */
int usp_command_release(struct usp_command *command);
/* Ends a child that was not released, or that could not run the command. */
void usp_command_abandon(struct usp_command *command);

/* A wait status as a shell reports it. */
int usp_exit_status(int wait_status);
