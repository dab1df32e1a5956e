/* Reads the address space of a running process from /proc. */
#pragma once

#include "process/modules.h"
#include "process/moved_code.h"

/*
 * Brings `space` and `moved` up to date. The space keeps its stamp unless a mapping has gone. The
 * file of a mapping that is already there is looked at again only if `doubts_files`. Sets errno on
 * failure.
 */
bool usp_proc_space_read(struct usp_modules *modules, struct usp_task_id task, bool doubts_files,
                         struct usp_space *space, struct usp_moved_code *moved);
