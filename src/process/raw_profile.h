/* A profile whose addresses have yet to be named, with references to the modules that can name
 * them. */
#pragma once

#include "process/jit_code.h"
#include "profile/profile.h"
#include "walk/module.h"

struct usp_raw_module {
    struct usp_module *module; /* NULL for the kernel, and for addresses in no mapping */
    int32_t runner;            /* the process that ran it, if it is generated code; else 0 */
    struct usp_jit_source jit;
};

struct usp_raw_profile {
    struct usp_profile *profile;
    struct usp_raw_module *modules; /* stb_ds array, by the profile's index; it may be shorter */
};

struct usp_raw_profile *usp_raw_profile_create(bool keeps_samples);
/* Releases the modules and returns the plain profile, which is the caller's to destroy. */
struct usp_profile *usp_raw_profile_finish(struct usp_raw_profile *raw);

/* Returns the module's index in the profile. `number` tells it from others that have its path. */
usp_id usp_raw_profile_add_module(struct usp_raw_profile *raw, struct usp_raw_module module,
                                  uint32_t number);

static inline struct usp_raw_module usp_raw_profile_module(const struct usp_raw_profile *raw,
                                                           usp_id id)
{
    return id < arrlenu(raw->modules) ? raw->modules[id] : (struct usp_raw_module){0};
}

/* Lets go of the files that have been overwritten, and drops any names that came from them. */
void usp_raw_profile_drop_spoilt(struct usp_raw_profile *raw);
