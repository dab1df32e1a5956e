/*
 * Undoes what a stop has done to a system call. A wait that failed with EINTR starts again. A
 * transfer that was cut short is carried to its end: the thread makes the call again for the rest,
 * under PTRACE_SYSCALL, and the program sees one call with the whole count.
 */
#pragma once

#include "os/tracer/transfer.h"

struct usp_repair {
    struct usp_stopped_thread thread; /* as it first stopped */
    bool is_transfer;
    struct usp_transfer transfer;
    bool is_in_call;
    enum {
        USP_REPAIR_UNDER_WAY,
        USP_REPAIR_SIGPIPE, /* which the repair has raised, and drops */
        USP_REPAIR_LAST,
    } next_stop;
    unsigned fruitless_count; /* of calls in a row that failed as if for a signal, with none */
};

/*
 * Each takes a stopped thread, and returns true if that is to be resumed with PTRACE_SYSCALL and
 * its next stop given to the second. Otherwise the thread has its final registers.
 */
bool usp_repair_begin(struct usp_repair *repair, struct usp_task_id task);
/* `status` is waitid's. If this returns true at a signal's stop, the signal is to be dropped. */
bool usp_repair_continue(struct usp_repair *repair, int status);
