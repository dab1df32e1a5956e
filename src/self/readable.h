/* Which of the process's own memory can be read without a fault. */
#pragma once

#include "arch/arch.h"

/* Any other model allocates at a thread's first use, in a library from dlopen. */
#define USP_STATIC_TLS _Thread_local __attribute__((tls_model("initial-exec")))

/* The part of this thread's own stack that walks have been through, which stays mapped. */
extern USP_STATIC_TLS struct usp_range usp_known_stack;

/* A walk has found sound frames from `sp` on, which may be on the thread's own stack. */
void usp_learn_stack(uint64_t sp);

/* Asks the kernel about `address`, unless `window` holds it, and moves or grows that to its page.
 */
bool usp_reach(struct usp_range *window, uint64_t address);

/* Copies as much as can be read. */
size_t usp_read_own(struct usp_range *window, uint64_t address, size_t size, void *out);

/* Whether usp_reach works here: a sandbox may refuse its system call. */
bool usp_can_probe(void);

/* To ASan a stack's red zones are errors, and to TSan another thread's memory is a race. */
#define USP_UNCHECKED __attribute__((no_sanitize("address", "thread", "alignment")))
