#include "profile/filter.h"

#include <regex.h>

void usp_filter_deinit(struct usp_filter *filter)
{
    arrfree(filter->pids);
    arrfree(filter->tids);
    arrfree(filter->comms);
    arrfree(filter->functions);
}

/* After some traces have lost their counts. */
static void drop_their_samples(struct usp_profile *profile)
{
    profile->sample_count = 0;
    USP_EACH (trace, profile->traces)
        profile->sample_count += trace->count;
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
        const char *event = profile->strings[trace->event];
        if (strncmp(event, name, length) != 0 || !strchr(":/", event[length]))
            trace->count = trace->weight = 0;
    }
    drop_their_samples(profile);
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
    struct usp_range wanted = {filter->from_ns, filter->to_ns ?: UINT64_MAX};
    USP_EACH (sample, samples)
        if (sample->time_ns && usp_range_holds(wanted, sample->time_ns - start_ns))
            usp_profile_add_sample(profile, *sample);
    arrfree(samples);
}

static void mark_names(const struct usp_profile *profile, const char *pattern, bool *matches)
{
    regex_t expression;
    bool is_expression = !regcomp(&expression, pattern, REG_EXTENDED | REG_NOSUB);
    USP_AUTO_FREE bool *is_tried = usp_zalloc(arrlenu(profile->strings), sizeof *is_tried);
    bool is_part = false;
    USP_EACH (line, profile->lines)
        if (line->function && strstr(profile->strings[line->function], pattern))
            is_part = matches[line->function] = true;
    /* As an expression, "operator()" or "[unknown]" would match much that was not meant. */
    USP_EACH (line, profile->lines) {
        if (is_expression && !is_part && line->function && !is_tried[line->function])
            matches[line->function] |=
                !regexec(&expression, profile->strings[line->function], 0, NULL, 0);
        is_tried[line->function] = true;
    }
    if (is_expression)
        regfree(&expression);
}

/* By node, from malloc: whether the stack passes through one of the functions. */
static bool *stacks_through(const struct usp_profile *profile, const char **patterns)
{
    USP_AUTO_FREE bool *names = usp_zalloc(arrlenu(profile->strings), sizeof *names);
    USP_EACH (pattern, patterns)
        mark_names(profile, *pattern, names);
    bool *stacks = usp_zalloc(arrlenu(profile->nodes), sizeof *stacks);
    for (size_t i = 1; i < arrlenu(profile->nodes); i++) {
        const struct usp_node *node = &profile->nodes[i];
        const struct usp_location *location =
            &profile->locations[profile->frames[node->frame].location];
        stacks[i] = stacks[node->caller];
        for (uint32_t line = 0; line < location->line_count; line++)
            stacks[i] |= names[profile->lines[location->first_line + line].function];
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
    if (usp_filter_has_times(filter))
        keep_times(profile, filter);
    USP_AUTO_FREE bool *stacks =
        filter->functions ? stacks_through(profile, filter->functions) : NULL;
    USP_EACH (trace, profile->traces)
        if (!allows_id(filter->pids, trace->pid) || !allows_id(filter->tids, trace->tid) ||
            !allows_name(filter->comms, profile->strings[trace->comm]) ||
            (stacks && !stacks[trace->stack]))
            trace->count = trace->weight = 0;
    drop_their_samples(profile);
}
