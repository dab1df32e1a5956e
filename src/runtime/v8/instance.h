/* What is known of one process's V8, whatever its isolates. */
#pragma once

#include "runtime/runtime.h"
#include "runtime/v8/layout.h"

/* An address may come to hold another object, so caches also key on what the object says it is. */
struct usp_v8_key {
    uint64_t address;
    uint64_t identity;
};

struct usp_v8 {
    struct usp_remote_capturer reader;
    struct usp_runtime *runtime;
    struct usp_v8_layout layout;

    /* Those of functions.c. These are stb_ds maps and arrays. */
    struct {
        struct usp_v8_key key;
        struct usp_v8_function *value;
    } * functions;
    struct {
        struct usp_v8_key key;
        struct usp_v8_script *value;
    } * scripts;
    size_t kept_size; /* roughly, of all the caches */

    /* Those of code.c. */
    struct usp_v8_code *codes; /* by address */
    struct {
        uint64_t key;
        uint64_t value; /* when no code was found there */
    } * blanks;
    uint64_t stream_map;
};
