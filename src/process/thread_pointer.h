/* The thread pointer of a thread that is not stopped, which a script's frames are found from. */
#pragma once

#include "walk/space.h"

/* Returns 0 unless the thread is one of glibc's, on x86-64 or aarch64. */
uint64_t usp_find_thread_pointer(int32_t tid, const struct usp_arch *arch,
                                 const struct usp_space *space);
