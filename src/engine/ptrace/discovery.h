/* The threads of a process and of all that are below it, found in /proc while none is traced. */
#pragma once

#include "os/thread_copy.h"

struct usp_roster_process {
    int32_t pid;
    size_t thread_count;
    struct usp_space space;
    const struct usp_arch *arch; /* as of its last sample, or NULL */
    struct usp_runtime runtime;
    bool checks_leaks;   /* see tracer/all_stop.h */
    bool had_one_thread; /* when its mappings were read, so its libraries may have come since */
    /* The two threads that were last found in a call that any signal cuts short, and when. */
    struct usp_exposure {
        int32_t tid;
        uint64_t time_ns;
    } exposures[2];
    uint64_t trusted_until_ns; /* an incomplete stack is no reason to read the mappings again */
};

struct usp_roster_thread {
    struct usp_thread_watch watch;
    struct usp_roster_process *process;
    char comm[USP_COMM_SIZE];

    /* The rest is the sampler's, and starts as zeros. */
    struct usp_thread_progress seen; /* when it was last looked into */
    unsigned refusal_count;          /* in a row */
    unsigned held_pauses;            /* how many of its next pauses are to last for the walk */
    bool was_put_off;                /* in this tick */
    bool is_exposed;                 /* to signals, as it was when it was last looked into */
    bool has_had_tick;               /* since it first ran */
    uint64_t thread_pointer;
    struct {
        uint64_t counted_ns; /* its clock, as last read */
        int64_t unsampled_ns;
        uint64_t newborn_tick_ns; /* the length of the tick that it was born in, until the next */
        uint64_t turns_at_request;
        uint64_t known_sleeps; /* as last counted, and the pauses since */
    } cpu;
    struct {
        uint64_t owed_periods;    /* since its last sample */
        struct usp_frame *frames; /* stb_ds array: its last stack, if that still holds */
        enum usp_end end;
        struct usp_thread_registers last_paused;
    } wall;
};

struct usp_roster {
    int32_t root; /* the process of -p, or the one that adopts the orphans of a command */
    bool is_root_sampled;
    int32_t *spared; /* stb_ds array of the processes below the root that are not the target's */
    struct {
        int32_t key;
        struct usp_roster_thread *value;
    } * threads;
    struct {
        int32_t key;
        struct usp_roster_process *value;
    } * processes;

    int load_fd;
    int32_t newest_id;
    int32_t *unborn; /* stb_ds array of new ids that /proc did not yet show */
    uint64_t next_search_ns;
    uint64_t cpu_ns; /* of all below the root, ended or not, at the last search */
};

/* `adopter` is the parent of a command, which must not have been released yet; or 0 for -p. */
void usp_roster_init(struct usp_roster *roster, int32_t pid, int32_t adopter);
void usp_roster_deinit(struct usp_roster *roster);

/*
 * Adds the threads that are new. It costs one read if the machine has started none. Returns true if
 * it has searched all /proc, as it does once a second.
 */
bool usp_roster_update(struct usp_roster *roster, uint64_t now_ns);
/* The last thread takes the place of this one. */
void usp_roster_remove(struct usp_roster *roster, struct usp_roster_thread *thread);
