/*
 * A few assembly functions of Go's runtime are entered on one stack, and carry on on another: a
 * goroutine's or the thread's own. This finds the instructions that run on the other stack.
 */
#pragma once

#include "object/pclntab.h"

enum {
    USP_GO_PROLOGUE_LINK = 3 /* holds the link register while a prologue calls morestack */
};

enum usp_go_switch_kind {
    USP_GO_CALLS_C,      /* asmcgocall */
    USP_GO_CALLS_SYSTEM, /* systemstack */
    USP_GO_GROWS_STACK,  /* morestack */
    USP_GO_SCHEDULES,    /* mcall */
    USP_GO_RESUMES,      /* gogo; this and the next move to a goroutine's stack */
    USP_GO_CALLS_BACK,   /* cgocallback */
    USP_GO_CALLS_VDSO,   /* the clocks, which keep the old SP in a register */
    USP_GO_SWITCH_KIND_COUNT,
};

struct usp_go_switch {
    enum usp_go_switch_kind kind;
    struct usp_range code; /* the function, up to the return that follows `away` */
    struct usp_range away; /* where SP is in the other stack */
    int32_t frame_size;    /* as the function leaves the stack that it was entered on */
    uint8_t old_sp;        /* for USP_GO_CALLS_VDSO, that register */
};

/* False for any other function, and for a wrapper that only has the name of one. */
bool usp_go_switch_of(const struct usp_object *object, const struct usp_pclntab *table,
                      const struct usp_go_function *function, struct usp_go_switch *found);
