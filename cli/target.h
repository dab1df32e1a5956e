/* The command or process that is being recorded, and the signals that end a recording. */
#pragma once

#include "source/command.h"
#include "source/tasks.h"

struct target {
    pid_t pid;
    char **argv; /* NULL for a process that was already running */
    struct usp_command command;
    int exit_fd;   /* readable once the target has ended */
    int signal_fd; /* readable on Ctrl-C and its kin */
};

/* Give `argv` or `pid`. Each of these two returns 0, or an exit status after saying why. */
int target_prepare(struct target *target, char **argv, pid_t pid);
int target_start(struct target *target);
/* For a target that was prepared, and will not be started. */
void target_abandon(struct target *target);

/* Takes the signal that has come, and passes it on to a command that did not get it too. */
void target_pass_signal(struct target *target, struct usp_tasks *tasks);
/* Asks a command to end, because the recording has. */
void target_dismiss(struct target *target, struct usp_tasks *tasks);

/* Waits for a command, and returns the status that `record` ends with. */
int target_wait(struct target *target, bool dismissed);

/* From malloc. */
char *target_title(const struct target *target);
