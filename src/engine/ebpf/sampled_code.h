/*
 * Generated code may be rewritten before its sample is read. So the BPF program sends the code
 * around the address at which its walk stopped, and the walker reads that in place of the process.
 */
#pragma once

#include "engine/ebpf/inbox.h"
#include "process/process.h"

struct usp_sampled_code {
    const struct usp_stack_copy *copy;
    const struct usp_thread *thread;
    bool was_compared;
    bool is_current; /* the process still has the same code there */
};

/*
 * For `read_code` in walk/snapshot.h. Other code comes from the process, unless the copied code
 * has changed since. What lies around it is then likely to have changed too.
 */
size_t usp_sampled_code_read(void *code, uint64_t address, size_t size, void *out);
