/* The state for one HotSpot JVM: its layout and caches, and helpers that read its structures. */
#pragma once

#include "base/cursor.h"
#include "runtime/hotspot/layout.h"
#include "runtime/runtime.h"

/* freshness.h explains the next two structures. */
enum {
    USP_MOST_HARMLESS_STEPS = 2
};

struct usp_jvm_counter {
    uint64_t address; /* 0 if it is unknown */
    uint32_t value;
    unsigned harmless_steps; /* how far it can rise before code in use may have been freed */
    bool is_odd_in_pass;     /* it counts the start and the end of each pass */
    /* When the counter was first seen to have reached `value`, `value` - 1, and so on. */
    uint64_t reached_at_ns[1 + USP_MOST_HARMLESS_STEPS];
    uint64_t quiet_since_ns; /* nothing that was in use after this time has been freed */
    uint64_t read_at_ns;
};

struct usp_jvm_freshness {
    struct usp_capture_config config;
    struct usp_jvm_counter code;
    struct usp_jvm_counter classes;
    uint32_t redefinition_mark; /* changes whenever an agent redefines a class */
    uint64_t redefined_at_ns;   /* when the mark was last seen to change */
    uint64_t sample_ns;         /* of the walk under way */
    const struct usp_captured_frame
        *counts;       /* as they were at that sample, or NULL; see capture.h */
    bool is_still;     /* the thread is stopped, so nothing on its stack can be freed */
    bool is_gone;      /* the process could not be read during this walk */
    bool has_read_new; /* this walk has needed code or a method that was not cached */
};

/* See urgency.h. */
struct usp_jvm_urgency {
    uint64_t first_sample_ns;
    uint64_t walk_count;
    double known_share; /* of the recent walks, those that have needed nothing new */
};

/* See release_check.h. */
struct usp_release_check {
    bool is_needed;
    bool has_failed;
    struct usp_jvm_tally {
        uint64_t passed;
        uint64_t failed;
    } blobs, walks;
};

struct usp_jvm {
    struct usp_runtime *runtime;
    const struct usp_remote *remote;
    const struct usp_arch *arch;
    struct usp_jvm_layout layout;
    struct usp_jvm_freshness freshness;
    struct usp_jvm_urgency urgency;
    struct usp_release_check check;
    struct usp_code_cache *code;
    struct usp_jvm_site *sites;
    struct usp_jvm_methods *methods;
    struct usp_jvm_threads *threads;
    struct usp_java_fields *fields;
};

/* Reads a member of the structure at `base`, or a static if `base` is 0. Returns 0 on failure. */
static inline uint64_t usp_jvm_read(const struct usp_jvm *jvm, uint64_t base,
                                    struct usp_jvm_field field)
{
    return usp_remote_number(jvm->remote, base + field.at, field.size);
}

/* Reads a member from a local copy of the structure. */
static inline uint64_t usp_jvm_pick(struct usp_bytes copy, struct usp_jvm_field field)
{
    return usp_unsigned_at(copy, field.at, field.size);
}

/* Reads a number in HotSpot's UNSIGNED5 (unsigned5.hpp), which has no zero bytes from JDK 20. */
static inline uint32_t usp_jvm_read_packed(const struct usp_jvm *jvm, struct usp_cursor *cursor)
{
    enum {
        FIRST_WITHOUT_ZEROS = 20,
        LONGEST = 5,
        FIRST_CONTINUING_BYTE = 192,
        BITS = 6
    };
    uint32_t least = jvm->layout.release >= FIRST_WITHOUT_ZEROS;
    uint32_t sum = 0;
    for (unsigned i = 0; i < LONGEST; i++) {
        uint32_t byte = usp_read_u8(cursor);
        sum += (byte - least) << BITS * i;
        if (byte < FIRST_CONTINUING_BYTE)
            break;
    }
    return sum;
}
