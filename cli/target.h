/* What is being recorded, and the signals that end a recording. */
#pragma once

#include "signal_witness.h"

#include "source/command.h"
#include "source/pause.h"

struct target {
    /* Its owner sets one of these three, or none for the whole machine. */
    char **argv;
    pid_t pid;
    const char *cgroup;

    bool prints_to_stderr;

    struct usp_command command;
    struct usp_pauser pauser; /* if its tracer is the command's parent, until an engine takes it */
    struct signal_witness witness;
    int exit_fd;        /* readable once the target has ended; -1 if it never does */
    int signal_fd;      /* readable on Ctrl-C and its kin */
    int child_fd;       /* readable when target_reap has work */
    int32_t *strangers; /* children of this process that are not the command's */
    int32_t *dismissed; /* the processes that have been asked to end */
    bool is_dismissed;
    bool has_ended;
    int wait_status;
};

/* Each of these two returns 0, or an exit status after saying why. */
int target_prepare(struct target *target);
int target_start(struct target *target);
/* For a target that was prepared, and will not be started. */
void target_abandon(struct target *target);
void target_deinit(struct target *target);

/* Collects the children that have ended. A command's orphans are among them. */
void target_reap(struct target *target);
/*
 * Takes a signal, if one has come, and passes it on to a command that did not get it too. Returns
 * true if it is one that ends the recording.
 */
bool target_pass_signal(struct target *target);
/* Asks a command and all that it has started to end, because the recording has. */
void target_dismiss(struct target *target);

/* Waits for a command, sees that a dismissed one ends, and returns the status for `record`. */
int target_wait(struct target *target);

/* Where execvp will find it; from malloc, or NULL. */
char *locate_command(const char *command);
