/* The names and lines of Java methods, by the address of their Method. */
#pragma once

#include "runtime/hotspot/freshness.h"

struct usp_jvm_method {
    const char *name; /* both are texts of infos */
    const char *file;
    struct usp_range bytecode;
    uint64_t pool_cache;
    struct usp_bytes line_table;
    struct usp_jvm_age age;
    bool is_outdated; /* its class has been redefined */
    /* The info that its last interpreted frame had. Most are at the same call again. */
    int64_t last_index;
    uint32_t last_info;
};

struct usp_jvm_methods *usp_jvm_methods_create(void);
void usp_jvm_methods_destroy(struct usp_jvm_methods *methods);

/*
 * NULL if there is none, or it may have been another at the time of the sample. An interpreted
 * frame also gives the cache of its constant pool, and the rest 0. The result holds until the next
 * call.
 */
struct usp_jvm_method *usp_jvm_method_at(struct usp_jvm *jvm, uint64_t address,
                                         uint64_t pool_cache);

/* `index` is into its bytecode. */
struct usp_frame_info usp_jvm_method_info(const struct usp_jvm *jvm,
                                          const struct usp_jvm_method *method, int64_t index);
