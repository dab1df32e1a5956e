/* What is being recorded, and the signals that end a recording. */
#pragma once

#include "os/command.h"
#include "os/signal_witness.h"
#include "os/tracer/pause.h"

struct usp_target {
    /* Its owner sets one of these three, or none for the whole machine. */
    char **argv;
    pid_t pid;
    const char *cgroup;

    bool prints_to_stderr;

    struct usp_command command;
    struct usp_pauser pauser; /* if its tracer is the command's parent, until an engine takes it */
    struct usp_signal_witness witness;
    int exit_fd;        /* readable once the target has ended; -1 if it never does */
    int signal_fd;      /* readable on Ctrl-C and its kin */
    int child_fd;       /* readable when target_reap has work */
    int32_t *strangers; /* children of this process that are not the command's */
    int32_t *dismissed; /* the processes that have been asked to end */
    bool is_dismissed;
    bool has_ended;
    int wait_status;
};

/* Forks a command but holds it back from its exec, so that an engine can attach first. */
bool usp_target_prepare(struct usp_target *target, struct usp_error *error);
bool usp_target_start(struct usp_target *target, struct usp_error *error);
/* For a target that was prepared, and will not be started. */
void usp_target_abandon(struct usp_target *target);
void usp_target_deinit(struct usp_target *target);

/* Collects the children that have ended. A command's orphans are among them. */
void usp_target_reap(struct usp_target *target);
/*
 * Takes a signal, if one has come, and passes it on to a command that did not get it too. Returns
 * true if it is one that ends the recording.
 */
bool usp_target_pass_signal(struct usp_target *target);
/* Asks a command and all that it has started to end, because the recording has. */
void usp_target_dismiss(struct usp_target *target);

/* Waits for a command, sees that a dismissed one ends, and returns the status for `record`. */
int usp_target_wait(struct usp_target *target);

/* Where execvp will find it; from malloc, or NULL. */
char *usp_locate_command(const char *command);
