/* Where Go's runtime keeps the state of a thread. This header is freestanding. */
#pragma once

#include "base/common.h"

/* These have never moved, since the compiler and runtime/cgo rely on them. */
enum {
    USP_GO_STACK_LO = 0, /* in a g */
    USP_GO_STACK_HI = 8,
    USP_GO_GOBUF_SP = 0,
    USP_GO_GOBUF_PC = 8,
    USP_GO_GOBUF_G = 16,
};

/* The offsets are named after the struct and the field. */
struct usp_go_config {
    /* The current g is at the thread pointer plus `tls_offset`, plus the word at `tls_slot`. */
    int64_t tls_offset;
    uint64_t tls_slot;           /* in the GOT, or 0 */
    struct usp_range crosscall2; /* through which C calls cgocallback; empty without cgo */
    uint16_t callback_return;    /* in cgocallback's frame */
    uint16_t g_m;
    uint16_t g_sched;
    uint16_t m_g0;
    uint16_t m_curg;
    uint16_t m_vdso_sp;
    uint16_t gobuf_lr; /* 0 on x86-64 */
};
