/* Classifies system calls by the effect of a ptrace stop, which acts like a signal (signal(7)). */
#pragma once

#include "arch/arch.h"
#include "os/thread_watch.h"

enum usp_call_kind {
    USP_CALL_OTHER,
    USP_CALL_CLOSE, /* fails with EINTR after its work is done, so it must not be repeated */
    USP_CALL_EXECVE,
    USP_CALL_SOCKETCALL, /* i386's one entry for all socket calls */

    /* Waits. */
    USP_CALL_RESUMING_WAIT, /* Linux restarts it, with what is left of its timeout */
    USP_CALL_EPOLL_WAIT,
    USP_CALL_SIGTIMEDWAIT,
    USP_CALL_ACCEPT,

    /* Transfers, which return early once they have moved something. */
    USP_CALL_READ,
    USP_CALL_READV,
    USP_CALL_WRITE,
    USP_CALL_WRITEV,
    USP_CALL_RECVFROM,
    USP_CALL_RECVMSG,
    USP_CALL_RECVMMSG,
    USP_CALL_SENDTO,
    USP_CALL_SENDMSG,
    USP_CALL_SENDMMSG,
    USP_CALL_SENDFILE,
    USP_CALL_SPLICE,
    USP_CALL_COPY_FILE_RANGE,
    USP_CALL_GETRANDOM,
    USP_CALL_IO_GETEVENTS,
    USP_CALL_IO_URING_ENTER,
};

enum usp_call_kind usp_call_kind(const struct usp_arch *arch, int64_t number);
/* Returns the number of the first call of that kind in the table. */
int64_t usp_call_number(const struct usp_arch *arch, enum usp_call_kind kind);

/* Whether Linux restarts the wait by itself after a signal that runs no handler. */
bool usp_wait_resumes(const struct usp_arch *arch, int32_t tid,
                      const struct usp_waiting_place *place);
/*
 * Whether a thread in this wait can be stopped, and then goes on as if it had not been. Most other
 * waits would restart with their full timeout, and Linux does not say how much of it is left.
 */
bool usp_wait_survives_stop(const struct usp_arch *arch, struct usp_task_id task,
                            const struct usp_waiting_place *place);
