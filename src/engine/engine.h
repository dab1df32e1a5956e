/* The ways to sample running tasks. To add one, fill in a usp_engine and name it in list.inc. */
#pragma once

#include "base/error.h"
#include "process/collector.h"

enum usp_sampling_mode {
    USP_SAMPLE_CPU,     /* a thread is sampled as it uses CPU time */
    USP_SAMPLE_WALL,    /* as time passes, whether it runs or waits */
    USP_SAMPLE_OFF_CPU, /* each time that it waits */
};

enum {
    USP_LEAST_TABLE_MEMORY = 512 << 10,
    USP_USUAL_TABLE_MEMORY = 4 << 20,
    USP_MOST_TABLE_MEMORY = 256 << 20,
};

struct usp_engine_options {
    int32_t pid;         /* 0 for a cgroup, or the whole machine */
    bool starts_at_exec; /* `pid` is a child that has yet to run its command */
    /* If the tracer has started the command (see pause.h), the ptrace engine takes it over. */
    struct usp_pauser *pauser;
    const char *cgroup; /* its folder, or NULL */
    unsigned frequency; /* 0 for the default */
    enum usp_sampling_mode mode;
    bool wants_time; /* and not cycles, which do not add up across machines */
    struct usp_collector_options collecting;

    /* For the eBPF engine. */
    size_t table_memory;
    bool checks_kernel; /* unwinds each sample in user space too, and compares */
};

/* The calls take the state that `create` returned, and are all made on one thread. */
struct usp_engine {
    const char *name;
    unsigned modes; /* bit n: mode n works */
    bool needs_pid;
    bool captures_frames; /* it reads an interpreter's frames at the instant of the sample */

    /* Returns NULL, with the cause and the remedy in `error`, and the target none the worse. */
    void *(*create)(const struct usp_engine_options *options, struct usp_error *error);
    /* The target now runs. Returns a descriptor that is readable when `drain` has work, or -1. */
    int (*start)(void *state);
    void (*drain)(void *state); /* NULL if there is never a descriptor */
    /* Ends sampling, and notes what the samples leave out. */
    void (*stop)(void *state);
    /* The samples and losses since the last call; or NULL if there is no sample, and more may come.
     */
    struct usp_raw_profile *(*take)(void *state);
    /* For the user: "cpu-clock at 999 Hz", and what is left out. From malloc. */
    char *(*describe)(const void *state);
    /* Lines of names and numbers, on how the engine has fared. From malloc. May be NULL itself. */
    char *(*statistics)(const void *state);
    /* A function's name, from malloc, or NULL. The one call for any thread. May be NULL itself. */
    char *(*name_in_kernel)(const void *state, uint64_t address);

    void (*destroy)(void *state);
};

static inline bool usp_engine_suits(const struct usp_engine *engine,
                                    const struct usp_engine_options *options)
{
    return (engine->modes & USP_BIT(options->mode)) &&
           (options->pid || options->starts_at_exec || !engine->needs_pid);
}

/* The best first. Ends with NULL. */
extern const struct usp_engine *const usp_engines[];
/* NULL if there is none. */
const struct usp_engine *usp_engine_named(const char *name);
