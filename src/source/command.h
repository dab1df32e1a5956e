/* A command that is started in two steps, so that an engine can attach before it runs. */
#pragma once

#include "base/error.h"

#include <signal.h>

struct usp_command {
    pid_t pid;
    int gate; /* a socket to the child: one byte lets it go, and a failed exec answers with errno */
};

/* The child waits to be released. It then runs `argv` with `signal_mask`. */
bool usp_command_prepare(struct usp_command *command, char *const *argv,
                         const sigset_t *signal_mask, struct usp_error *error);
/* Returns 0 once the command runs, or else why it could not be run, as an errno. */
int usp_command_release(struct usp_command *command);
/* Ends a child that was not released, or that could not run the command. */
void usp_command_abandon(struct usp_command *command);

/* A wait status as a shell reports it. */
int usp_exit_status(int wait_status);
