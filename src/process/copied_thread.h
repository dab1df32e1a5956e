/*
 * A copy of a live thread's registers and of the top of its stack, which can be unwound while the
 * thread runs on. Whatever else a walk needs is read from the process as it is then.
 */
#pragma once

#include "os/thread_copy.h"
#include "os/thread_watch.h"
#include "process/unwind.h"

struct usp_copied_thread {
    struct usp_thread *thread;
    struct usp_thread_registers registers;
    struct usp_stack_bytes top;
    struct usp_stack_bytes window; /* the last that a walk fetched from elsewhere */

    /* Of the last unwind. */
    const struct usp_stack *stack;
    bool has_strayed;          /* it read live memory, so it holds only if the thread stood still */
    bool lacks_thread_pointer; /* which an interpreter's frames need */
};

/* That of the file that is mapped at `pc` or, as for generated code, of another. It may be NULL. */
const struct usp_arch *usp_arch_near(const struct usp_space *space, uint64_t pc);
/*
 * Only SP and PC are known of a thread that waits. That is enough, unless a frame rests on a
 * register that none has saved. Returns false if the architecture is unknown.
 */
bool usp_registers_of_waiting(const struct usp_space *space, struct usp_waiting_place place,
                              struct usp_thread_registers *registers);

/* Takes the registers and the stack from a pause. */
void usp_copied_thread_set(struct usp_copied_thread *copy, struct usp_thread *thread,
                           const struct usp_thread_registers *registers,
                           const struct usp_stack_bytes *top);
/* Copies the stack that `copy->registers` point to. */
void usp_copied_thread_read_stack(struct usp_copied_thread *copy, struct usp_thread *thread);

/* The first `kernel_count` frames of `tasks->stack` stay. */
void usp_copied_thread_unwind(struct usp_copied_thread *copy, struct usp_tasks *tasks,
                              size_t kernel_count);
/* For a thread that waits. It also finds the thread pointer, if an interpreter's frames need that.
 */
void usp_copied_thread_unwind_waiting(struct usp_copied_thread *copy, struct usp_tasks *tasks);

/* Whether the PC is on or just after a system call. */
bool usp_copied_thread_is_at_system_call(const struct usp_copied_thread *copy);

/* Whether a pause would add nothing to the last unwind. */
static inline bool usp_copied_thread_is_whole(const struct usp_copied_thread *copy)
{
    return usp_end_reaches_root(copy->stack->end) && !copy->lacks_thread_pointer;
}

/* Whether a walk that ended so may have met code that was mapped after the mappings were read. */
static inline bool usp_end_doubts_space(enum usp_end end)
{
    return end == USP_END_UNMAPPED_ADDRESS || end == USP_END_BAD_RETURN_ADDRESS ||
           end == USP_END_NO_UNWIND_INFO || end == USP_END_FRAMES_SKIPPED;
}
