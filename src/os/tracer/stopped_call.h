/* Reads and changes the system call that a thread in a ptrace stop is returning from. */
#pragma once

#include "os/tracer/system_calls.h"

enum {
    /* From Linux's include/linux/errno.h. The kernel acts on these as the call returns. */
    USP_ERESTARTSYS = 512,
    USP_ERESTARTNOHAND = 514, /* restart, unless a handler runs; then fail with EINTR */
    USP_ERESTART_RESTARTBLOCK = 516,
};

struct usp_call_request {
    int64_t number;
    uint64_t arguments[USP_CALL_ARGUMENTS];
};

/* A thread's general registers, as ptrace gives them. */
struct usp_stopped_thread {
    struct usp_task_id task;
    const struct usp_arch *arch;
    uint8_t registers[512];
};

bool usp_stopped_thread_read(struct usp_task_id task, struct usp_stopped_thread *thread);
uint64_t usp_stopped_sp(const struct usp_stopped_thread *thread);
/* Returns the value in the register that holds a system call's result. */
int64_t usp_stopped_result(const struct usp_stopped_thread *thread);
/* Returns the number of the call that the thread may be returning from. Reads no memory. */
int64_t usp_stopped_call_number(const struct usp_stopped_thread *thread);
/* Returns false if the thread is not returning from a call after all. */
bool usp_stopped_call(const struct usp_stopped_thread *thread, struct usp_call_request *call);
/* Whether Linux has yet to decide on a restart, so that USP_ERESTARTNOHAND as a result works. */
bool usp_stopped_can_restart(const struct usp_stopped_thread *thread);

/* These three set the thread's registers to those in `thread`, each with its own change. */
bool usp_stopped_return(const struct usp_stopped_thread *thread, int64_t result);
/* Moves the PC back to the system call instruction, so that the thread makes `call` next. */
bool usp_stopped_call_again(const struct usp_stopped_thread *thread,
                            const struct usp_call_request *call);
/* Overwrites the instruction at the PC with a system call, so `call` must be an exec. */
bool usp_stopped_call_here(const struct usp_stopped_thread *thread,
                           const struct usp_call_request *call);

/* Reads `count` words of the thread's word size. `count` is at most 8. */
bool usp_stopped_read_words(const struct usp_stopped_thread *thread, uint64_t address, size_t count,
                            uint64_t *words);
bool usp_stopped_write_words(const struct usp_stopped_thread *thread, uint64_t address,
                             size_t count, const uint64_t *words);
