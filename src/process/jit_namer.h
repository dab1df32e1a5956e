/* Names generated code from the perf maps of the processes that ran it. */
#pragma once

#include "process/raw_profile.h"

/* Zeroed but for its root, it is ready. */
struct usp_jit_namer {
    const char *root;                  /* of the file system that holds the maps: "" or a sysroot */
    struct usp_jit_process *processes; /* stb_ds map */
    uint64_t profile_number;
};

void usp_jit_namer_deinit(struct usp_jit_namer *namer);

/*
 * Call before each profile of a series. It reads what the maps have gained, and adds to `raw`
 * the locations that had no name in earlier ones and now have: a JVM writes its map as it exits.
 */
void usp_jit_namer_begin_profile(struct usp_jit_namer *namer, struct usp_raw_profile *raw);

/* The name of a location whose module has a runner, or NULL. A fault in a map becomes a note. */
const char *usp_jit_namer_name(struct usp_jit_namer *namer, struct usp_raw_profile *raw,
                               const struct usp_location *location);
/* The module is about to be destroyed. */
void usp_jit_namer_forget(struct usp_jit_namer *namer, const struct usp_module *module);
