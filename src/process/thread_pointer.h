/* Finds the thread pointer of a running thread. Interpreters keep their frames behind TLS. */
#pragma once

#include "walk/space.h"

/* Returns 0 unless glibc created the thread, on x86-64 or aarch64. */
uint64_t usp_find_thread_pointer(int32_t tid, const struct usp_arch *arch,
                                 const struct usp_space *space);
