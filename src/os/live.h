/* A process of this machine that still runs: its memory, its mappings, and its stopped threads. */
#pragma once

#include "process/file_finder.h"
#include "process/tasks.h"
#include "walk/snapshot.h"
#include "walk/stack.h"

/* Returns how many bytes could be read, from the first on. */
size_t usp_live_read(int32_t tid, uint64_t address, size_t size, void *out);

/* Lets the snapshot read code, or all memory, of the process of thread `*tid`, which must last. */
void usp_live_lend_code(int32_t *tid, struct usp_snapshot *snapshot);
void usp_live_lend_memory(int32_t *tid, struct usp_snapshot *snapshot);

/* Lets the runtime read the task's process, for a walk of that task. */
void usp_live_lend_process(struct usp_task_id task, struct usp_runtime *runtime);

/* The registers of a thread in a ptrace stop. Returns their architecture, or NULL with errno set.
 */
const struct usp_arch *usp_live_registers(int32_t tid, struct usp_registers *registers);
bool usp_live_set_pc(const struct usp_arch *arch, int32_t tid, uint64_t pc);
/* Writes to the process of a thread in a ptrace stop, even where that holds code. */
bool usp_live_write(int32_t tid, uint64_t address, struct usp_bytes bytes);

/* The module for a new mapping: the cache's, or a fresh one if the file should be opened again. */
struct usp_module *usp_live_module(struct usp_module_cache *cache,
                                   const struct usp_module_identity *identity);

/* The modules of any number of live processes. It must not move once it is initialised. */
struct usp_live_modules {
    struct usp_file_finder files;
    struct usp_module_cache *cache;
};

void usp_live_modules_init(struct usp_live_modules *modules);
void usp_live_modules_deinit(struct usp_live_modules *modules);

/* Brings `space` up to date. It keeps its stamp unless a mapping has gone. Sets errno on failure.
 */
bool usp_live_update_space(struct usp_live_modules *modules, struct usp_task_id task,
                           struct usp_space *space);
/* Whether the files that hold the stack's frames are still mapped as `space` says. */
bool usp_live_still_maps(int32_t tid, const struct usp_space *space, const struct usp_stack *stack);
