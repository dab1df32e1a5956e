/*
 * At exit, LeakSanitizer clones a child that attaches to each thread of the process. It fails the
 * program if a thread is traced already.
 */
#pragma once

#include "process/tasks.h"

/* An stb_ds map of the modules that have been searched for it. */
struct usp_leak_checker {
    const struct usp_module *key;
    enum usp_sanitizer {
        USP_NO_SANITIZER,
        USP_LEAK_SANITIZER,    /* on its own */
        USP_ADDRESS_SANITIZER, /* which includes it */
    } value;
};

bool usp_checks_leaks(struct usp_task_id task, const struct usp_space *space,
                      struct usp_leak_checker **searched);
/* Whether that process, which may be 0, is such a child. */
bool usp_is_leak_checker(int32_t child);
