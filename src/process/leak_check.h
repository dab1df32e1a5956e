/*
 * At exit, LeakSanitizer clones a child that attaches to each thread of the process. It fails the
 * program if a thread is traced already, so such a process must be paused with care.
 */
#pragma once

#include "process/process.h"

/* Whether the thread's process has the sanitizer, and has not turned its check off. */
bool usp_checks_leaks(const struct usp_thread *thread);
