#include "profile/thread_names.h"

#include <ctype.h>

/* A pool's name, within the process `pid` or, if that is 0, within all. */
struct pool {
    usp_id name;
    int32_t pid;
    usp_id first_member;
    bool has_several;
};

void usp_profile_merge_threads(struct usp_profile *profile)
{
    usp_id name = usp_profile_string(profile, "[all threads]");
    USP_EACH (trace, profile->traces)
        if (trace->count && (trace->comm || trace->end))
            trace->comm = name;
}

/*
 * The serial number is the last number that ends a word: the 7 of "pool-1-thread-7", whose 1 tells
 * pools apart, or the 3 of "Thread-3 (run)". Digits that follow a letter count only at the name's
 * end and within one process, or python2 and python3 would be a pool.
 */
static struct pool pool_of(struct usp_profile *profile, const struct usp_trace *trace)
{
    const char *name = profile->strings[trace->comm];
    size_t end = strlen(name);
    while (end && !(isdigit((unsigned char)name[end - 1]) && strchr(" )]", name[end])))
        end--;
    size_t start = end;
    while (start && isdigit((unsigned char)name[start - 1]))
        start--;
    bool is_set_off = start && strchr(" -_#/:([", name[start - 1]);
    if (!end || (!is_set_off && name[end]))
        return (struct pool){0};
    USP_AUTO_FREE char *pattern = usp_format("%.*s*%s", (int)start, name, name + end);
    return (struct pool){.name = usp_profile_string(profile, pattern),
                         .pid = is_set_off ? 0 : trace->pid,
                         .first_member = trace->comm};
}

void usp_profile_merge_pools(struct usp_profile *profile)
{
    struct pool *pools = NULL;
    struct usp_intern_set pool_set = {0};
    size_t count = arrlenu(profile->traces);
    USP_AUTO_FREE uint32_t *pool_of_trace = usp_zalloc(count + 1, sizeof *pool_of_trace);
    for (size_t i = 0; i < count; i++) {
        struct pool pool = pool_of(profile, &profile->traces[i]);
        pool_of_trace[i] = USP_INTERN(&pool_set, pools, pool, USP_END_OF(struct pool, pid));
        pools[pool_of_trace[i]].has_several |=
            pools[pool_of_trace[i]].first_member != pool.first_member;
    }
    for (size_t i = 0; i < count; i++)
        if (pools[pool_of_trace[i]].has_several)
            profile->traces[i].comm = pools[pool_of_trace[i]].name;
    arrfree(pools);
    usp_intern_deinit(&pool_set);
}
