/* Tells, for each trace, what kind of wait it is and where the application asked for it. */
#pragma once

#include "profile/authorship.h"

/* The label that a wait has. Its values are the names of enum usp_wait_kind. */
#define USP_LABEL_WAIT "wait"

enum usp_wait_kind {
    USP_WAIT_NONE, /* the thread runs */
    USP_WAIT_OTHER,
    USP_WAIT_LOCK,
    USP_WAIT_DISK,
    USP_WAIT_NETWORK,
    USP_WAIT_PIPE,
    USP_WAIT_SLEEP,
    USP_WAIT_CHILD,
    USP_WAIT_PAGE_FAULT,
    USP_WAIT_CPU, /* ready to run, but queued */
    USP_WAIT_KIND_COUNT
};

/* Returns NULL for USP_WAIT_NONE. */
const char *usp_wait_kind_name(enum usp_wait_kind kind);
enum usp_wait_kind usp_wait_kind_of(const struct usp_profile *profile,
                                    const struct usp_trace *trace);

struct usp_wait_site {
    enum usp_wait_kind kind;
    /* The thread is waiting for work, as in a pool, so the wait holds nothing up. */
    bool is_idle;
    /*
     * The innermost function of the application's own: not of the kernel, a system library or a
     * language's runtime. A stack that has none gives the function that says most about it.
     * The name is never 0, unless the stack is empty.
     */
    struct usp_line line;
    usp_id node;    /* the stack up to that function's frame */
    uint32_t depth; /* the function's index among that frame's lines */
    enum usp_author author;
};

/*
 * Returns an array from malloc that is indexed like the traces. A waker has an entry too, of
 * USP_WAIT_NONE. It may add strings to the profile.
 */
struct usp_wait_site *usp_wait_sites(struct usp_profile *profile);
