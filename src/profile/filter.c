#include "profile/filter.h"

#include "profile/function_files.h"
#include "profile/placeholders.h"

#include <fnmatch.h>

static void criteria_deinit(struct usp_criteria *criteria)
{
    arrfree(criteria->pids);
    arrfree(criteria->tids);
    arrfree(criteria->comms);
    arrfree(criteria->labels);
    usp_patterns_deinit(&criteria->functions);
}

void usp_filter_deinit(struct usp_filter *filter)
{
    criteria_deinit(&filter->wanted);
    criteria_deinit(&filter->excluded);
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
    profile->gap_ns = 0;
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

/* Returns, for each node, whether its stack has a matching function. From malloc; or NULL. */
static bool *stacks_through(struct usp_profile *profile, const struct usp_patterns *functions)
{
    if (usp_patterns_are_empty(functions))
        return NULL;
    USP_AUTO_FREE bool *locations = usp_zalloc(arrlenu(profile->locations) + 1, sizeof *locations);
    USP_AUTO_FREE struct usp_function_file *files =
        usp_patterns_have_titles(functions) ? usp_function_files(profile) : NULL;
    USP_EACH (location, profile->locations) {
        usp_id module = profile->modules[location->module].path;
        for (uint32_t i = 0; i < USP_MAX(location->line_count, 1); i++) {
            usp_id file = files && location->line_count ? files[location->first_line + i].file : 0;
            usp_id name =
                location->line_count ? profile->lines[location->first_line + i].function : 0;
            name = name ?: usp_name_by_address(profile, location);
            locations[location - profile->locations] |=
                usp_patterns_match(functions, profile->strings[name]) ||
                (files &&
                 usp_patterns_match_title(functions, profile->strings[name], profile->strings[file],
                                          profile->strings[module]));
        }
    }
    bool *stacks = usp_zalloc(arrlenu(profile->nodes), sizeof *stacks);
    for (size_t i = 1; i < arrlenu(profile->nodes); i++) {
        const struct usp_node *node = &profile->nodes[i];
        stacks[i] = stacks[node->caller] || locations[profile->frames[node->frame].location];
    }
    return stacks;
}

static bool has_id(const int32_t *ids, int32_t id)
{
    USP_EACH (each, ids)
        if (*each == id)
            return true;
    return false;
}

static bool has_name(const char **names, const char *name)
{
    USP_EACH (each, names)
        if (!strcmp(*each, name) || (strchr(*each, '*') && !fnmatch(*each, name, 0)))
            return true;
    return false;
}

static bool has_label(const struct usp_profile *profile, usp_id list, const char *text)
{
    USP_EACH_LABEL (label, profile, list) {
        const char *key = profile->strings[label->key];
        size_t length = strlen(key);
        if (!strncmp(text, key, length) &&
            (!text[length] ||
             (text[length] == '=' && !strcmp(text + length + 1, profile->strings[label->value]))))
            return true;
    }
    return false;
}

static bool have_same_key(const char *a, const char *b)
{
    size_t length = strcspn(a, "=");
    return length == strcspn(b, "=") && !strncmp(a, b, length);
}

static bool has_each_key(const struct usp_profile *profile, usp_id list, const char **texts)
{
    USP_EACH (text, texts) {
        bool is_met = false;
        USP_EACH (other, texts)
            is_met |= have_same_key(*text, *other) && has_label(profile, list, *other);
        if (!is_met)
            return false;
    }
    return true;
}

static bool meets_all(const struct usp_profile *profile, const struct usp_trace *trace,
                      const struct usp_criteria *criteria, const bool *stacks)
{
    return (!criteria->pids || has_id(criteria->pids, trace->pid)) &&
           (!criteria->tids || has_id(criteria->tids, trace->tid)) &&
           (!criteria->comms || has_name(criteria->comms, profile->strings[trace->comm])) &&
           (!stacks || stacks[trace->stack]) &&
           has_each_key(profile, trace->labels, criteria->labels);
}

static bool meets_any(const struct usp_profile *profile, const struct usp_trace *trace,
                      const struct usp_criteria *criteria, const bool *stacks)
{
    USP_EACH (text, criteria->labels)
        if (has_label(profile, trace->labels, *text))
            return true;
    return has_id(criteria->pids, trace->pid) || has_id(criteria->tids, trace->tid) ||
           has_name(criteria->comms, profile->strings[trace->comm]) ||
           (stacks && stacks[trace->stack]);
}

void usp_profile_filter(struct usp_profile *profile, const struct usp_filter *filter)
{
    uint64_t earlier_count = profile->sample_count;
    if (usp_filter_has_times(filter))
        keep_times(profile, filter);
    USP_AUTO_FREE bool *wanted = stacks_through(profile, &filter->wanted.functions);
    USP_AUTO_FREE bool *excluded = stacks_through(profile, &filter->excluded.functions);
    USP_EACH (trace, profile->traces)
        if (!meets_all(profile, trace, &filter->wanted, wanted) ||
            meets_any(profile, trace, &filter->excluded, excluded)) {
            trace->filtered_weight = usp_add_weights(trace->filtered_weight, trace->weight);
            trace->count = trace->weight = 0;
        }
    drop_zeroed_samples(profile, earlier_count);
}
