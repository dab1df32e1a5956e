/*
 * Undoes what a ptrace stop has done to a system call. A wait that failed with EINTR is restarted.
 * A transfer that was cut short is finished: the thread repeats the call for the remainder, under
 * PTRACE_SYSCALL, and the program sees a single call that returns the whole count.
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
        USP_REPAIR_SIGPIPE, /* the repair has raised this signal, and will drop it */
        USP_REPAIR_LAST,
    } next_stop;
    unsigned spurious_count; /* of consecutive calls that were interrupted with no signal */
};

/*
 * Both functions take a stopped thread. If they return true, resume the thread with PTRACE_SYSCALL
 * and pass its next stop to usp_repair_continue. Otherwise the thread has its final registers.
 */
bool usp_repair_begin(struct usp_repair *repair, struct usp_task_id task);
/* `status` comes from waitid. If this returns true at a signal-delivery stop, drop the signal. */
bool usp_repair_continue(struct usp_repair *repair, int status);
