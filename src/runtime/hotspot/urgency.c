#include "runtime/hotspot/urgency.h"

enum {
    RECENT_WALKS = 64,
    /* Engines wait for this part of the calm time (engine/perf/pace.c). */
    CALM_PER_WAIT = 100,
    /* Of this many samples, only one may have met new code and still be unread. */
    SAMPLES_PER_RISK = 2000,
};

void usp_jvm_urgency_note_walk(struct usp_jvm *jvm)
{
    struct usp_jvm_urgency *urgency = &jvm->urgency;
    uint64_t sample_ns = jvm->freshness.sample_ns;
    if (!urgency->walk_count++)
        urgency->first_sample_ns = sample_ns;
    urgency->known_share += (!jvm->freshness.has_read_new - urgency->known_share) / RECENT_WALKS;
    if (sample_ns <= urgency->first_sample_ns)
        return;
    double age_ns = (double)(sample_ns - urgency->first_sample_ns);
    double wanted_count = SAMPLES_PER_RISK * (1 - urgency->known_share);
    /* To wake more often than samples come would gain nothing. */
    double wait_count = USP_MIN(wanted_count, (double)urgency->walk_count);
    if (wait_count <= CALM_PER_WAIT)
        return;
    uint64_t *calm_since_ns = &jvm->runtime->calm_since_ns;
    *calm_since_ns =
        USP_MAX(*calm_since_ns, sample_ns - (uint64_t)(CALM_PER_WAIT * age_ns / wait_count));
}
