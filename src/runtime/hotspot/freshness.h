/*
 * Whether what is read of a JVM now was there when a sample was taken. The JVM counts the passes in
 * which it frees code, and the classes that it unloads or redefines, and what is on a stack
 * outlives the pass under way. So while a count stands still, an address means one thing.
 */
#pragma once

#include "walk/stack.h"

struct usp_jvm;

enum {
    USP_MOST_HARMLESS_STEPS = 2
};

struct usp_jvm_counter {
    uint64_t address; /* 0 if it is unknown */
    uint32_t value;
    unsigned harmless_steps; /* how far it can rise before what is in use may have been freed */
    /* When it was first seen to have reached its value, that less one, and so on. */
    uint64_t reached_at_ns[1 + USP_MOST_HARMLESS_STEPS];
    uint64_t quiet_since_ns; /* what has been in use since then has not been freed */
    uint64_t read_at_ns;
};

struct usp_jvm_freshness {
    struct usp_jvm_counter code;
    struct usp_jvm_counter classes;
    uint32_t redefinition_mark; /* changes whenever an agent redefines a class */
    uint64_t redefined_at_ns;   /* when it was last seen to have */
    uint64_t sample_ns;         /* of the walk under way */
    bool is_still;              /* its thread is, so nothing on its stack can be freed */
    bool is_gone;               /* the process could not be read for it */
};

/* Of something that has been read. */
struct usp_jvm_age {
    uint64_t since_ns; /* it had its address from then on */
    uint64_t seen_ns;  /* the last sample for which it was compared with the JVM's */
};

void usp_jvm_freshness_init(struct usp_jvm *jvm);
void usp_jvm_freshness_begin_walk(struct usp_jvm *jvm, uint64_t sample_ns, bool is_still);

/* For what has just been read. */
struct usp_jvm_age usp_jvm_age_of_new(struct usp_jvm *jvm, struct usp_jvm_counter *counter);
/* Whether it is sure to have kept its address up to the sample, without another look. */
bool usp_jvm_is_unchanged(struct usp_jvm *jvm, struct usp_jvm_counter *counter,
                          struct usp_jvm_age age);
/* Why something that the sample refers to could not be read, if time is to blame; or else 0. */
enum usp_end usp_jvm_excuse(struct usp_jvm *jvm, struct usp_jvm_counter *counter);
