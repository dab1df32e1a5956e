/* The registers of a live thread and the top of its stack, which can be walked while it runs on. */
#pragma once

#include "os/thread_watch.h"
#include "walk/walker.h"

enum {
    /* A copy takes about 0.2 microseconds a kilobyte. */
    USP_STACK_COPY_SIZE = 32 << 10
};

struct usp_stack_bytes {
    uint64_t address;
    size_t size;
    uint8_t data[USP_STACK_COPY_SIZE];
};

struct usp_thread_registers {
    const struct usp_arch *arch;
    struct usp_registers values;
    uint64_t signature_mask;
};

struct usp_thread_copy {
    struct usp_task_id task;
    struct usp_thread_registers registers;
    struct usp_stack_bytes top;
    struct usp_stack_bytes window; /* the last that a walk fetched from elsewhere */
    /* The last walk read live memory, so it holds only if the thread has stood still. */
    bool has_strayed;
    bool lacks_thread_pointer; /* which its script's frames need */
};

/* That of the file that is mapped at `pc`; or, as for generated code, of another. It may be NULL.
 */
const struct usp_arch *usp_arch_near(const struct usp_space *space, uint64_t pc);

/* These two return false if the thread's registers cannot be had. */
bool usp_registers_of_paused(int32_t tid, struct usp_thread_registers *registers);
/* Only SP and PC are known. That is enough, unless a frame rests on a register that none saved. */
bool usp_registers_of_waiting(const struct usp_space *space, struct usp_waiting_place place,
                              struct usp_thread_registers *registers);

void usp_copy_stack(int32_t tid, const struct usp_thread_registers *registers,
                    struct usp_stack_bytes *top);
/* Takes registers and stack from a pause. */
void usp_thread_copy_copy(struct usp_thread_copy *copy, struct usp_task_id task,
                          const struct usp_thread_registers *registers,
                          const struct usp_stack_bytes *top);
/* Copies the stack that `copy->registers` point to. */
void usp_thread_copy_stack(struct usp_thread_copy *copy, struct usp_task_id task);
void usp_thread_copy_walk(struct usp_thread_copy *copy, struct usp_walker *walker,
                          const struct usp_space *space, struct usp_runtime *runtime,
                          struct usp_stack *stack);
/* The same, after the frames that are there. */
void usp_thread_copy_add_frames(struct usp_thread_copy *copy, struct usp_walker *walker,
                                const struct usp_space *space, struct usp_runtime *runtime,
                                struct usp_stack *stack);
/* Walks a thread that waits, and again with its thread pointer if a script's frames need that. */
void usp_thread_copy_walk_waiting(struct usp_thread_copy *copy, struct usp_walker *walker,
                                  const struct usp_space *space, struct usp_runtime *runtime,
                                  struct usp_stack *stack);
/* Whether the PC is on or just after a system call. */
bool usp_thread_copy_is_at_system_call(const struct usp_thread_copy *copy,
                                       const struct usp_space *space);

/* Whether a pause would add nothing to the last walk. */
static inline bool usp_thread_copy_is_whole(const struct usp_thread_copy *copy,
                                            const struct usp_stack *stack)
{
    return stack->end == USP_END_ROOT && !copy->lacks_thread_pointer;
}

/* Whether a walk that ended so may have met code that was mapped after `space` was read. */
static inline bool usp_end_doubts_space(enum usp_end end)
{
    return end == USP_END_UNMAPPED_ADDRESS || end == USP_END_BAD_RETURN_ADDRESS ||
           end == USP_END_NO_UNWIND_INFO || end == USP_END_FRAMES_SKIPPED;
}
