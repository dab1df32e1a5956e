/*
 * At exit, LeakSanitizer clones a child that attaches to each thread of the process. It fails the
 * program if a thread is traced already.
 */
#pragma once

#include "source/tasks.h"

/* An stb_ds map of the modules that have been searched for it. */
struct usp_leak_checker {
    const struct usp_module *key;
    bool value;
};

bool usp_space_checks_leaks(const struct usp_space *space, struct usp_leak_checker **searched);
/* The pid of such a child of the thread, or 0. */
int32_t usp_leak_checker_of(struct usp_task_id task);
