#include "profile/losses.h"

#include "base/clock.h"
#include "profile/escape.h"

#include <fnmatch.h>
#include <inttypes.h>

enum {
    /* Sampling is statistical, so a smaller shortfall may be chance. */
    LEAST_PERCENT = 5,
    LEAST_PERIODS = 20,
};

void usp_losses_add(struct usp_losses *losses, const struct usp_profile *profile)
{
    uint64_t taken_count = usp_add_weights(profile->sample_count, profile->filtered_count);
    losses->taken_count = usp_add_weights(losses->taken_count, taken_count);
    losses->lost_count = usp_add_weights(losses->lost_count, profile->lost_count);
    losses->throttle_count = usp_add_weights(losses->throttle_count, profile->throttle_count);
    losses->cpu_ns = usp_add_weights(losses->cpu_ns, profile->cpu_ns);
    losses->sampled_cpu_ns = usp_add_weights(losses->sampled_cpu_ns, profile->sampled_cpu_ns);
    if (profile->unsampled_cause) {
        free(losses->unsampled_cause);
        losses->unsampled_cause = usp_printable(profile->strings[profile->unsampled_cause]);
    }
}

void usp_losses_deinit(struct usp_losses *losses)
{
    free(losses->unsampled_cause);
}

static void print_unsampled(const struct usp_losses *losses, const char *prefix, FILE *out)
{
    if (!losses->taken_count || losses->cpu_ns <= losses->sampled_cpu_ns)
        return;
    double missed_ns = (double)(losses->cpu_ns - losses->sampled_cpu_ns);
    double percent = 100 * missed_ns / (double)losses->cpu_ns;
    double period_ns = (double)losses->sampled_cpu_ns / (double)losses->taken_count;
    if (percent < LEAST_PERCENT || missed_ns < LEAST_PERIODS * period_ns)
        return;
    const char *cause = losses->unsampled_cause;
    fprintf(out, "%s%.0f%% of the %.2f s of CPU time went unsampled%s%s\n", prefix, percent,
            (double)losses->cpu_ns / USP_NS_PER_S, cause ? ": " : "", cause ?: "");
}

void usp_losses_print(const struct usp_losses *losses, const char *prefix, FILE *out)
{
    print_unsampled(losses, prefix, out);
    if (losses->throttle_count)
        fprintf(out,
                "%sthe kernel throttled sampling %" PRIu64 " time%s, so some samples were never "
                "taken; a lower -F avoids that\n",
                prefix, losses->throttle_count, usp_plural(losses->throttle_count));
}

bool usp_note_reports_loss(const char *note)
{
    static const char *const patterns[] = {"*not sampled*", "*unsampled*", "no samples: *",
                                           "[0-9]* sample* left out"};
    for (size_t i = 0; i < USP_COUNT(patterns); i++)
        if (!fnmatch(patterns[i], note, 0))
            return true;
    return false;
}

static void print_notes(const struct usp_profile *profile, const char *prefix, FILE *out)
{
    size_t count = 0;
    USP_EACH (note, profile->notes) {
        if (!usp_note_reports_loss(profile->strings[*note]) || count++ >= USP_MOST_LOSS_NOTES)
            continue;
        USP_AUTO_FREE char *text = usp_printable(profile->strings[*note]);
        fprintf(out, "%s%s\n", prefix, text);
    }
    if (count > USP_MOST_LOSS_NOTES)
        fprintf(out, "%sand %zu more note%s of what was not sampled\n", prefix,
                count - USP_MOST_LOSS_NOTES, usp_plural(count - USP_MOST_LOSS_NOTES));
}

char *usp_losses_text(const struct usp_profile *profile, const char *prefix)
{
    char *text;
    size_t size;
    FILE *out = usp_allocated(open_memstream(&text, &size));
    struct usp_losses losses = {0};
    usp_losses_add(&losses, profile);
    usp_losses_print(&losses, prefix, out);
    uint64_t all_count = usp_add_weights(losses.taken_count, losses.lost_count);
    if (losses.lost_count)
        fprintf(out, "%s%" PRIu64 " of %" PRIu64 " sample%s %s lost\n", prefix, losses.lost_count,
                all_count, usp_plural(all_count), losses.lost_count == 1 ? "was" : "were");
    usp_losses_deinit(&losses);
    print_notes(profile, prefix, out);
    fclose(out);
    return usp_allocated(text);
}
