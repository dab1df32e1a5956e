/* Puts walked stacks into a profile, turning run-time addresses into places in modules. */
#pragma once

#include "profile/profile.h"
#include "runtime/runtime.h"

struct usp_observation {
    uint64_t time_ns;
    uint64_t period;
    int32_t pid;
    int32_t tid;
    const char *comm;
    const char *event;
    const struct usp_space *space;
    struct usp_runtime *runtime;    /* which has its infos, and may name its thread; or NULL */
    const struct usp_stack *stack;  /* kernel frames are those found by USP_VIA_KERNEL */
    uint64_t cgroup_id;             /* 0 if unknown */
    const char *cgroup;             /* its path in the cgroup v2 hierarchy; NULL if unknown */
    enum usp_unwound_in unwound_in; /* ignored if there is no user stack */
};

struct usp_collector_options {
    bool keeps_samples;
    bool finds_functions; /* gives each location its function's start */
};

struct usp_collector *usp_collector_create(const struct usp_collector_options *options);
void usp_collector_destroy(struct usp_collector *collector);

void usp_collector_add(struct usp_collector *collector, const struct usp_observation *observation);
/* The profile that is being filled. */
struct usp_profile *usp_collector_profile(struct usp_collector *collector);
/* Gives that profile a module with a file, which no later sample will be in. */
void usp_collector_part_with(struct usp_collector *collector, struct usp_module *module);
/* Hands that profile over, and starts an empty one. */
struct usp_profile *usp_collector_take(struct usp_collector *collector);

/* A module as a profile holds it, but for its instance and its runner. */
struct usp_profile_module usp_collector_describe(struct usp_profile *profile,
                                                 struct usp_module *module);
