/*
 * Puts into the pool how to capture the frames of each runtime. That is done as soon as a runtime's
 * file is mapped, so that the kernel can capture them at the process's first sample.
 */
#pragma once

#include "engine/ebpf/pool.h"
#include "process/tasks.h"

struct usp_configs {
    struct usp_pool *pool;
    struct usp_tasks *tasks;
    uint64_t first_script_ns; /* when a runtime that needs captures was first met, or 0 */
    int timer_fd;             /* readable when it is time to look at `pending` again */
    bool is_timer_set;
    struct {
        int32_t key;
        uint64_t value; /* until when to wait for it to map a runtime */
    } * pending;
};

void usp_configs_init(struct usp_configs *configs, struct usp_pool *pool, struct usp_tasks *tasks,
                      int epoll_fd);
void usp_configs_deinit(struct usp_configs *configs);

/* Call this when the process has mapped code. It may be called before the process is known. */
void usp_configs_note_mapping(struct usp_configs *configs, int32_t pid);
/* Looks for runtimes in those processes. Call this once all events so far have been followed. */
void usp_configs_prepare(struct usp_configs *configs);
/* Looks in processes that no event is open for yet, for as many as a fifth of a second allows. */
void usp_configs_survey(struct usp_configs *configs, const int32_t *pids);
/* Adds what the pool lacks for a process, as it has been evicted or has only now been learnt. */
void usp_configs_supply(struct usp_configs *configs, struct usp_process *process,
                        struct usp_program program);
