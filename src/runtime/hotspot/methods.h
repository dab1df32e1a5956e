/* The names and lines of Java methods, by the address of their Method. */
#pragma once

#include "runtime/hotspot/freshness.h"

struct usp_jvm_method {
    const char *name; /* this and `file` are interned in the process's infos */
    const char *file;
    struct usp_range bytecode;
    uint64_t pool_cache;
    struct usp_bytes line_table;
    struct usp_jvm_age age;
    bool is_permanent; /* its class is never unloaded */
    bool is_outdated;  /* its class has been redefined */
    /* The bytecode index and info of its last interpreted frame. The next is usually the same. */
    int64_t last_index;
    uint32_t last_info;
};

struct usp_jvm_methods *usp_jvm_methods_create(void);
void usp_jvm_methods_destroy(struct usp_jvm_methods *methods);

/*
 * Returns NULL if no Method is at the address, or if another may have been there at the time of the
 * sample. `pool_cache` is an interpreted frame's constant pool cache, which must match the
 * method's; pass 0 for other frames. The result is valid until the next call.
 */
struct usp_jvm_method *usp_jvm_method_at(struct usp_jvm *jvm, uint64_t address,
                                         uint64_t pool_cache);

/* `index` is an offset into the method's bytecode. */
struct usp_frame_info usp_jvm_method_info(const struct usp_jvm *jvm,
                                          const struct usp_jvm_method *method, int64_t index);
