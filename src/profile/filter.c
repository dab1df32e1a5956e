#include "profile/filter.h"

#include "profile/placeholders.h"

bool usp_filter_add_expression(struct usp_filter *filter, const char *text, struct usp_error *error)
{
    regex_t *expression = USP_NEW(regex_t);
    int cause = regcomp(expression, text, REG_EXTENDED | REG_NOSUB);
    if (cause) {
        regerror(cause, expression, error->message, sizeof error->message);
        free(expression);
    } else {
        arrput(filter->expressions, expression);
    }
    return !cause;
}

void usp_filter_deinit(struct usp_filter *filter)
{
    arrfree(filter->pids);
    arrfree(filter->tids);
    arrfree(filter->comms);
    arrfree(filter->functions);
    USP_EACH (expression, filter->expressions) {
        regfree(*expression);
        free(*expression);
    }
    arrfree(filter->expressions);
}

/* Removes the samples of the traces whose counts have been zeroed, and updates the totals. */
static void drop_zeroed_samples(struct usp_profile *profile, uint64_t earlier_count)
{
    profile->sample_count = 0;
    USP_EACH (trace, profile->traces)
        profile->sample_count += trace->count;
    profile->filtered_count += earlier_count - profile->sample_count;
    size_t kept = 0;
    USP_EACH (sample, profile->samples)
        if (profile->traces[sample->trace].count)
            profile->samples[kept++] = *sample;
    arrsetlen(profile->samples, kept);
}

bool usp_profile_keep_event(struct usp_profile *profile, const char *name)
{
    size_t length = strlen(name);
    USP_EACH (trace, profile->traces) {
        const char *event = profile->value_types[trace->type].event;
        if (strncmp(event, name, length) != 0 || !strchr(":/", event[length]))
            trace->count = trace->weight = 0;
    }
    drop_zeroed_samples(profile, profile->sample_count);
    return profile->sample_count > 0;
}

static void keep_times(struct usp_profile *profile, const struct usp_filter *filter)
{
    struct usp_sample *samples = profile->samples;
    uint64_t start_ns = profile->times.start;
    profile->samples = NULL;
    profile->sample_count = 0;
    profile->times = (struct usp_range){0};
    USP_EACH (trace, profile->traces)
        trace->count = trace->weight = 0;
    struct usp_range wanted = {usp_add_weights(start_ns, filter->from_ns),
                               usp_add_weights(start_ns, filter->to_ns ?: UINT64_MAX)};
    USP_EACH (sample, samples) {
        uint64_t value = sample->time_ns ? usp_sample_value_in(sample, wanted) : 0;
        if (!value)
            continue;
        struct usp_sample part = *sample;
        part.value = sample->value ? value : 0;
        part.time_ns = USP_MIN(sample->time_ns, wanted.end);
        part.duration_ns = part.time_ns - USP_MAX(usp_sample_start_ns(sample), wanted.start);
        usp_profile_add_sample(profile, part);
    }
    arrfree(samples);
}

static bool is_wanted(const struct usp_filter *filter, const char *name)
{
    USP_EACH (text, filter->functions)
        if (strstr(name, *text))
            return true;
    USP_EACH (expression, filter->expressions)
        if (!regexec(*expression, name, 0, NULL, 0))
            return true;
    return false;
}

/* Returns, for each node, whether its stack passes through a wanted function. From malloc. */
static bool *stacks_through(struct usp_profile *profile, const struct usp_filter *filter)
{
    USP_AUTO_FREE bool *locations = usp_zalloc(arrlenu(profile->locations) + 1, sizeof *locations);
    USP_EACH (location, profile->locations) {
        for (uint32_t i = 0; i < USP_MAX(location->line_count, 1); i++) {
            usp_id name =
                location->line_count ? profile->lines[location->first_line + i].function : 0;
            name = name ?: usp_name_by_address(profile, location);
            locations[location - profile->locations] |= is_wanted(filter, profile->strings[name]);
        }
    }
    bool *stacks = usp_zalloc(arrlenu(profile->nodes), sizeof *stacks);
    for (size_t i = 1; i < arrlenu(profile->nodes); i++) {
        const struct usp_node *node = &profile->nodes[i];
        stacks[i] = stacks[node->caller] || locations[profile->frames[node->frame].location];
    }
    return stacks;
}

static bool allows_id(const int32_t *ids, int32_t id)
{
    USP_EACH (each, ids)
        if (*each == id)
            return true;
    return !ids;
}

static bool allows_name(const char **names, const char *name)
{
    USP_EACH (each, names)
        if (!strcmp(*each, name))
            return true;
    return !names;
}

void usp_profile_filter(struct usp_profile *profile, const struct usp_filter *filter)
{
    uint64_t earlier_count = profile->sample_count;
    if (usp_filter_has_times(filter))
        keep_times(profile, filter);
    USP_AUTO_FREE bool *stacks =
        filter->functions || filter->expressions ? stacks_through(profile, filter) : NULL;
    USP_EACH (trace, profile->traces)
        if (!allows_id(filter->pids, trace->pid) || !allows_id(filter->tids, trace->tid) ||
            !allows_name(filter->comms, profile->strings[trace->comm]) ||
            (stacks && !stacks[trace->stack]))
            trace->count = trace->weight = 0;
    drop_zeroed_samples(profile, earlier_count);
}
