/*
 * Decides whether what is read from a JVM now was already there when a sample was taken.
 *
 * The JVM may free code or a class after the sample, and reuse the address. But it counts the
 * passes in which it frees code, and the classes that it unloads or redefines, and whatever is on a
 * stack survives the pass under way. So while the counters are unchanged, an address keeps its
 * meaning.
 */
#pragma once

#include "runtime/hotspot/jvm.h"

/* When something that was read from the JVM is known to have been at its address. */
struct usp_jvm_age {
    uint64_t since_ns; /* it has been at the address since this time */
    uint64_t seen_ns;  /* the time of the last sample for which it was checked in the JVM */
};

void usp_jvm_freshness_init(struct usp_jvm *jvm);
void usp_jvm_freshness_begin_walk(struct usp_jvm *jvm, const struct usp_moment *moment);
/*
 * Call this for every sample of the JVM, with or without Java frames. A step of a count is dated
 * when it is first seen, so a step that nobody watched casts doubt on the next Java sample. It
 * reads each count at most once for a batch of samples.
 */
void usp_jvm_freshness_watch(struct usp_jvm *jvm, uint64_t sample_ns);

/* Returns the age of something that has just been read. */
struct usp_jvm_age usp_jvm_age_of_new(struct usp_jvm *jvm, struct usp_jvm_counter *counter);
/*
 * Whether the counter proves that an object of this age kept its address up to the sample. An
 * object `is_permanent` if it belongs only to classes that are never unloaded. Such an object is
 * trusted a little beyond the last reading of a JVM that has ended.
 */
bool usp_jvm_is_unchanged(struct usp_jvm *jvm, struct usp_jvm_counter *counter,
                          struct usp_jvm_age age, bool is_permanent);
/*
 * Call this when something that the sample refers to cannot be read. If the read came too late, it
 * returns USP_END_PROCESS_GONE or USP_END_CODE_REPLACED. Otherwise it returns 0.
 */
enum usp_end usp_jvm_late_read_end(struct usp_jvm *jvm, struct usp_jvm_counter *counter);
