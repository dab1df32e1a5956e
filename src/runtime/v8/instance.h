/* The state for one process's V8, shared by all of its isolates. */
#pragma once

#include "runtime/remote_capturer.h"
#include "runtime/runtime.h"
#include "runtime/v8/layout.h"

/* An address may be reused for another object, so a cache's key also has the object's identity. */
struct usp_v8_key {
    uint64_t address;
    uint64_t identity;
};

/* How far the layout is trusted. See trial.h. */
enum usp_v8_standing {
    USP_V8_KNOWN,
    USP_V8_ON_TRIAL,
    USP_V8_PASSED,
    USP_V8_REFUSED, /* by its trial, or from its file alone */
};

struct usp_v8 {
    struct usp_remote_capturer reader;
    struct usp_runtime *runtime;
    struct usp_v8_layout layout;
    enum usp_v8_standing standing;
    unsigned trial_walk_count;

    /* The caches of functions.c, as stb_ds maps. */
    struct {
        struct usp_v8_key key;
        struct usp_v8_function *value;
    } * functions;
    struct {
        struct usp_v8_key key;
        struct usp_v8_script *value;
    } * scripts;
    size_t kept_size; /* the rough size of all the caches, in bytes */

    /* The caches of code.c. */
    struct usp_v8_code *codes; /* stb_ds array, sorted by address */
    struct {
        uint64_t key;
        uint64_t value; /* when a search last found no code at this address */
    } * misses;
    uint64_t stream_map;
};
