/* Tells what a thread waits for, from the kernel's functions and from /proc. */
#pragma once

#include "os/thread_watch.h"
#include "profile/waits.h"

/* What a function of the kernel says about a stack. Of several in one stack, the highest counts. */
enum usp_kernel_clue {
    USP_CLUE_NONE,
    USP_CLUE_POLL, /* poll(2), and not select or epoll */
    USP_CLUE_CHILD,
    USP_CLUE_SLEEP,
    USP_CLUE_NETWORK,
    USP_CLUE_PIPE,
    USP_CLUE_LOCK,
    USP_CLUE_DISK,
    USP_CLUE_PAGE_FAULT,
    /* These mark places in a stack, and say nothing of a wait's kind. */
    USP_CLUE_SCHEDULER, /* where a thread leaves its CPU */
    USP_CLUE_WAKEUP,    /* where one thread wakes another */
    USP_CLUE_KILL,      /* where a process ends its other threads */
    USP_CLUE_INTERRUPT, /* the frames outside this one are of whatever was running */
};

enum usp_kernel_clue usp_kernel_clue_of(const char *function);
/* USP_WAIT_OTHER if the clue does not tell. */
enum usp_wait_kind usp_wait_kind_of_clue(enum usp_kernel_clue clue);
/* For a wait on a file with this st_mode. */
enum usp_wait_kind usp_wait_kind_of_file(unsigned mode);

/* For a thread that is waiting at `place` now. It is not disturbed. */
enum usp_wait_kind usp_wait_kind_of_thread(struct usp_task_id task,
                                           const struct usp_waiting_place *place);
