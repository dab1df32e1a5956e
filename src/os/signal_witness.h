/*
 * A signal does not say whether it was sent to one process or to its whole group. So an idle
 * process stays in the group: if that has the signal too, so has the command.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct usp_signal_witness {
    pid_t pid;
    int socket;
};

/* The signals that it is to see must be blocked. Returns false, with errno set, on failure. */
bool usp_signal_witness_start(struct usp_signal_witness *witness);
/* Also takes one that is zeroed. */
void usp_signal_witness_stop(struct usp_signal_witness *witness);
/* Whether it has had this signal since the last question. It may take 50 ms to say no. */
bool usp_signal_witness_saw(const struct usp_signal_witness *witness, int signal_number);

/* Takes the signal, which must be blocked, if this process has it pending. */
bool usp_take_pending_signal(int signal_number);
