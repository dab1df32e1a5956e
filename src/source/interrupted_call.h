/*
 * After a ptrace stop Linux restarts most system calls, but epoll_wait and a few others fail with
 * EINTR, as if a handler had run: see signal(7).
 */
#pragma once

#include <stdint.h>

/* Has such a call of a stopped thread start again, unless a handler does run. On x86 only. */
void usp_restart_interrupted_call(int32_t tid);
