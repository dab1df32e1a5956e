/*
 * Go's frames are all on stacks, so its capture only says where a thread's stacks go on. It takes
 * the place of a few frames. This is also compiled for BPF.
 */
#pragma once

#include "runtime/capturer.h"

struct usp_go_thread {
    struct usp_range g0_stack; /* only an estimate, if the C library made the thread */
    uint64_t callback_sp;      /* the innermost cgocallback frame on that stack, or 0 */
    uint64_t vdso_sp;          /* of the caller of a function that is in the vDSO, or 0 */
    /* The thread's goroutine, and where it last left its stack. All are 0 if there is none. */
    struct usp_range stack;
    uint64_t sp;
    uint64_t pc;
    uint64_t link;
    uint64_t
        goroutine; /* the one that runs: 0 if the rest is of one that is locked to the thread */
};

enum {
    USP_GO_CAPTURED_FRAMES = sizeof(struct usp_go_thread) / sizeof(struct usp_captured_frame)
};
_Static_assert(sizeof(struct usp_go_thread) % sizeof(struct usp_captured_frame) == 0,
               "a thread takes the place of whole frames");

/* Returns the m that runs `g`, or 0 if that is no running g. */
USP_INLINE uint64_t usp_go_m_of(struct usp_capturer *capturer, const struct usp_go_config *config,
                                uint64_t g)
{
    uint64_t m = g ? usp_peek(capturer, g + config->g_m) : 0;
    uint64_t g0 = m ? usp_peek(capturer, m + config->m_g0) : 0;
    return g0 && usp_peek(capturer, g0 + config->g_m) == m ? m : 0;
}

/*
 * Go code keeps the current g in a register, which C code uses for other things. Thread-local
 * storage has it too, except on aarch64 without cgo.
 */
USP_INLINE uint64_t usp_go_find_m(struct usp_capturer *capturer, const struct usp_go_config *config,
                                  uint64_t g_register)
{
    uint64_t slot = capturer->thread_pointer + (uint64_t)config->tls_offset +
                    (config->tls_slot ? usp_peek(capturer, config->tls_slot) : 0);
    uint64_t g = capturer->thread_pointer ? usp_peek(capturer, slot) : 0;
    return usp_go_m_of(capturer, config, g) ?: usp_go_m_of(capturer, config, g_register);
}

USP_INLINE bool usp_go_is_g(struct usp_capturer *capturer, const struct usp_go_config *config,
                            uint64_t g)
{
    return g && usp_peek(capturer, g + config->g_sched + USP_GO_GOBUF_G) == g;
}

/*
 * A goroutine that waits in a callback, or after LockOSThread, keeps its thread, as m.lockedg. No
 * assembly function uses that field, but it is the first after m.curg that points to a g.
 */
USP_INLINE uint64_t usp_go_find_locked_g(struct usp_capturer *capturer,
                                         const struct usp_go_config *config, uint64_t m)
{
    enum {
        MOST_FIELDS = 48
    };
    for (size_t i = 1; i <= MOST_FIELDS; i++) {
        uint64_t g = usp_peek(capturer, m + config->m_curg + i * sizeof g);
        if (usp_go_is_g(capturer, config, g))
            return g;
    }
    return 0;
}

USP_INLINE void usp_go_read_goroutine(struct usp_capturer *capturer,
                                      const struct usp_go_config *config, uint64_t g,
                                      struct usp_go_thread *thread)
{
    uint64_t sched = g + config->g_sched;
    if (!usp_go_is_g(capturer, config, g) ||
        !usp_capturer_fetch(capturer, g + USP_GO_STACK_LO, sizeof thread->stack, &thread->stack))
        return;
    thread->goroutine = g;
    thread->sp = usp_peek(capturer, sched + USP_GO_GOBUF_SP);
    thread->pc = usp_peek(capturer, sched + USP_GO_GOBUF_PC);
    thread->link = config->gobuf_lr ? usp_peek(capturer, sched + config->gobuf_lr) : 0;
}

/* Of the capturer it uses the thread pointer. Returns false if the thread is unknown to Go. */
USP_INLINE bool usp_go_read_thread(struct usp_capturer *capturer,
                                   const struct usp_go_config *config, uint64_t g_register,
                                   struct usp_go_thread *thread)
{
    *thread = (struct usp_go_thread){0};
    uint64_t m = usp_go_find_m(capturer, config, g_register);
    if (!m)
        return false;
    uint64_t g0 = usp_peek(capturer, m + config->m_g0);
    uint64_t g0_sp = usp_peek(capturer, g0 + config->g_sched + USP_GO_GOBUF_SP);
    usp_capturer_fetch(capturer, g0 + USP_GO_STACK_LO, sizeof thread->g0_stack, &thread->g0_stack);
    if (usp_range_holds(config->crosscall2, usp_peek(capturer, g0_sp + config->callback_return)))
        thread->callback_sp = g0_sp;
    thread->vdso_sp = usp_peek(capturer, m + config->m_vdso_sp);
    uint64_t g = usp_peek(capturer, m + config->m_curg);
    usp_go_read_goroutine(capturer, config, g ?: usp_go_find_locked_g(capturer, config, m), thread);
    if (!g && !thread->callback_sp)
        thread->goroutine = 0;
    return true;
}
