#include "selection.h"

#include "profile/frame_filter.h"
#include "profile/thread_names.h"

void selection_deinit(struct selection *selection)
{
    usp_filter_deinit(&selection->filter);
    free(selection->typed);
}

static const char *name_of(int option)
{
    static const struct option options[] = {SELECTION_OPTIONS};
    for (size_t i = 0; i < USP_COUNT(options); i++)
        if (options[i].val == option)
            return options[i].name;
    return "pid";
}

static void remember(struct selection *selection, int option, const char *value)
{
    USP_AUTO_FREE char *earlier = selection->typed;
    const char *quote = value && (!*value || strpbrk(value, " *?|&;<>()[]$\\\"")) ? "'" : "";
    selection->typed = usp_format("%s%s--%s%s%s%s%s", earlier ?: "", earlier ? " " : "",
                                  name_of(option), value ? " " : "", quote, value ?: "", quote);
}

static bool parse_ids(const char *text, int32_t **ids)
{
    USP_AUTO_FREE char *copy = usp_strdup(text);
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        int id;
        if (!parse_whole_number(word, &id))
            return false;
        arrput(*ids, id);
    }
    return true;
}

static int take_criterion(const struct verb *verb, int option, struct usp_filter *filter)
{
    const char *name = name_of(option);
    struct usp_criteria *criteria = option >= EXCLUDE_PID ? &filter->excluded : &filter->wanted;
    int kind = option >= EXCLUDE_PID ? option - EXCLUDE_PID + SELECT_PID : option;
    if ((kind == SELECT_PID && !parse_ids(optarg, &criteria->pids)) ||
        (kind == SELECT_TID && !parse_ids(optarg, &criteria->tids)))
        return fail_usage(verb, "--%s must take numbers, such as 12 or 12,34, not '%s'", name,
                          optarg);
    struct usp_error error;
    if (kind == SELECT_MATCHING &&
        !usp_patterns_add_expression(&criteria->functions, optarg, &error))
        return fail_usage(verb, "--%s '%s': %s", name, optarg, error.message);
    if (kind == SELECT_LABEL && !strcspn(optarg, "="))
        return fail_usage(verb, "--%s takes KEY=VALUE, such as wait=lock, not '%s'", name, optarg);
    if (kind == SELECT_LABEL)
        arrput(criteria->labels, optarg);
    if (kind == SELECT_COMM)
        arrput(criteria->comms, optarg);
    if (kind == SELECT_FUNCTION)
        arrput(criteria->functions.texts, optarg);
    return STATUS_SUCCESS;
}

int take_selection_option(const struct verb *verb, int option, struct selection *selection)
{
    struct usp_filter *filter = &selection->filter;
    if (option >= SELECT_EVENT && option < MERGE_THREADS)
        remember(selection, option, option < HIDE_INTERPRETER_FRAMES ? optarg : NULL);
    if (option >= SELECT_PID && option <= EXCLUDE_LABEL)
        return take_criterion(verb, option, filter);
    if ((option == SELECT_FROM && !parse_seconds(optarg, &filter->from_ns)) ||
        (option == SELECT_TO && !(parse_seconds(optarg, &filter->to_ns) && filter->to_ns)))
        return fail_usage(verb, "--from and --to take seconds, such as 30 or 0.5, not '%s'",
                          optarg);
    if (filter->to_ns && filter->from_ns >= filter->to_ns)
        return fail_usage(verb, "--from must be earlier than --to");
    if (option == SELECT_EVENT)
        selection->event = optarg;
    selection->hides_interpreter |= option == HIDE_INTERPRETER_FRAMES;
    selection->hides_kernel |= option == HIDE_KERNEL_FRAMES;
    selection->merges_threads |= option == MERGE_THREADS;
    selection->merges_pools |= option == MERGE_POOLS;
    return STATUS_SUCCESS;
}

int check_times(const struct selection *selection, const char *name,
                const struct usp_profile *profile)
{
    if (usp_filter_has_times(&selection->filter) && profile->sample_count && !profile->times.end)
        return fail("%s: its samples have no times, so --from and --to cannot apply", name);
    return STATUS_SUCCESS;
}

int apply_selection(const struct selection *selection, const char *name,
                    struct usp_profile *profile)
{
    if (check_times(selection, name, profile))
        return STATUS_FAILURE;
    bool had_samples = profile->sample_count;
    if (selection->event && !usp_profile_keep_event(profile, selection->event))
        return fail("%s: no samples of an event '%s'; the text report names the events", name,
                    selection->event);
    usp_profile_filter(profile, &selection->filter);
    if (had_samples && !profile->sample_count)
        return fail("%s: no sample passes the filters", name);
    if (selection->hides_interpreter)
        usp_profile_hide_interpreters(profile);
    if (selection->hides_kernel)
        usp_profile_hide_kernel(profile);
    if (selection->merges_threads)
        usp_profile_merge_threads(profile);
    else if (selection->merges_pools)
        usp_profile_merge_pools(profile);
    if (selection->typed) {
        USP_AUTO_FREE char *all = usp_format("%s%s%s", profile->strings[profile->filters],
                                             profile->filters ? "; then " : "", selection->typed);
        profile->filters = usp_profile_string(profile, all);
    }
    return STATUS_SUCCESS;
}
