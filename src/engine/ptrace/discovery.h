/*
 * Finds the threads of a process and of all that are below it. The ptrace engine is attached to
 * none of them between samples. It therefore gets no fork or exec events, and polls /proc for them.
 */
#pragma once

#include "process/tasks.h"

struct usp_discovery_root {
    int32_t pid;
    uint64_t cpu_ns; /* with that of its descendants; it is kept when the process ends */
};

struct usp_discovery {
    struct usp_tasks *tasks;
    struct usp_discovery_root *roots; /* stb_ds array of the processes of -p, or of the adopter */
    int32_t adopter;                  /* the process that adopts the orphans of a command, or 0 */
    int32_t *excluded; /* stb_ds array of the roots' descendants that are not the target's */
    int load_fd;
    int32_t newest_id;
    int32_t *pending_ids; /* stb_ds array of new ids that /proc did not yet show */
    uint64_t next_search_ns;
    uint64_t cpu_ns; /* of all descendants, ended or not, at the last search */
};

/*
 * `pids` is an stb_ds array. For a command, which must not be released yet, `adopter` is its
 * parent. For -p it is 0. With no pids either, it finds only the threads of the processes that are
 * added.
 */
void usp_discovery_init(struct usp_discovery *discovery, struct usp_tasks *tasks,
                        const int32_t *pids, int32_t adopter);
void usp_discovery_deinit(struct usp_discovery *discovery);
void usp_discovery_add_process(struct usp_discovery *discovery, int32_t pid);

/*
 * Adds new threads to the table of tasks. This costs one read if the machine has started none.
 * Returns true if it has searched all of /proc, as it does once a second.
 */
bool usp_discovery_update(struct usp_discovery *discovery, uint64_t now_ns);
/* The `release_thread` callback for the table of tasks. */
void usp_discovery_release_thread(struct usp_thread *task);
