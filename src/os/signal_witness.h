/*
 * Tells whether a signal was sent to Unspool alone or to its whole process group, which the signal
 * itself does not say. An idle process, the witness, stays in the group. If the witness has
 * received the signal too, then so has the command.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct usp_signal_witness {
    pid_t pid;
    int socket;
};

/* Block the signals of interest before this call. Returns false, with errno set, on failure. */
bool usp_signal_witness_start(struct usp_signal_witness *witness);
/* Also accepts a zeroed witness. */
void usp_signal_witness_stop(struct usp_signal_witness *witness);
/* Whether the witness has received this signal since it was last asked. A "no" takes 50 ms. */
bool usp_signal_witness_saw(const struct usp_signal_witness *witness, int signal_number);

/* Consumes the signal, which must be blocked, and returns true if it was pending. */
bool usp_take_pending_signal(int signal_number);
