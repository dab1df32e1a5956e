/*
 * Finds the threads of a process and of all that are below it. The ptrace engine is attached to
 * none of them between samples. It therefore gets no fork or exec events, and polls /proc for them.
 */
#pragma once

#include "engine/ptrace/thread.h"
#include "process/tasks.h"

struct usp_discovery {
    struct usp_tasks *tasks;
    int32_t root; /* the process of -p, or the one that adopts the orphans of a command */
    bool is_root_sampled;
    int32_t *spared; /* stb_ds array of the processes below the root that are not the target's */
    int load_fd;
    int32_t newest_id;
    int32_t *unborn; /* stb_ds array of new ids that /proc did not yet show */
    uint64_t next_search_ns;
    uint64_t cpu_ns; /* of all below the root, ended or not, at the last search */
};

/* `adopter` is the parent of a command, which must not have been released yet; or 0 for -p. */
void usp_discovery_init(struct usp_discovery *discovery, struct usp_tasks *tasks, int32_t pid,
                        int32_t adopter);
void usp_discovery_deinit(struct usp_discovery *discovery);

/*
 * Adds the new threads to the table. It costs one read if the machine has started none. Returns
 * true if it has searched all /proc, as it does once a second.
 */
bool usp_discovery_update(struct usp_discovery *discovery, uint64_t now_ns);
/* The table's `release_thread`. */
void usp_discovery_release_thread(struct usp_thread *task);
