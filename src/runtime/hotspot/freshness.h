/*
 * Whether what is read of a JVM now was there when a sample was taken. The JVM counts the passes in
 * which it frees code, and the classes that it unloads or redefines, and what is on a stack
 * outlives the pass under way. So while a count stands still, an address means one thing.
 */
#pragma once

#include "runtime/hotspot/jvm.h"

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
