#include "profile/runtime_waits.h"

#include "base/patterns.h"
#include "profile/waits.h"

enum {
    /* The runtime's call is near the futex. Further out are callers, which may wait for a lock. */
    MOST_FRAMES = 48,
    NOT_YET = UINT8_MAX,
};

static const char locks[] =
    "*take_gil java.util.concurrent.locks.Reentrant*.lock* *ObjectMonitor::[Ee]nter* sync.* "
    "*Mutex#* *Queue#* *ConditionVariable#wait Thread#join";

/* Going outwards, the first function that is listed decides. */
static const char *const functions[USP_WAIT_KIND_COUNT] = {
    [USP_WAIT_LOCK] = locks,
    [USP_WAIT_SLEEP] = "java.lang.Thread.sleep* JVM_Sleep* time.Sleep Kernel[#.]sleep rb_f_sleep",
    [USP_WAIT_CPU] = "runtime.goschedImpl",
    [USP_WAIT_CHILD] = "java.lang.ProcessImpl.waitFor java.lang.UNIXProcess.waitFor rb_waitpid",
    [USP_WAIT_NETWORK] = "net.(\\*netFD).* java.net.*Socket* sun.nio.ch.*Socket*",
    [USP_WAIT_PIPE] = "os.(\\*File).read os.(\\*File).write java.io.Piped*",
};

static uint8_t kind_told_by(const struct usp_profile *profile, const struct usp_location *location)
{
    for (uint32_t i = 0; i < location->line_count; i++) {
        const struct usp_line *line = &profile->lines[location->first_line + i];
        for (unsigned kind = 0; kind < USP_WAIT_KIND_COUNT; kind++)
            if (functions[kind] &&
                usp_matches_any(functions[kind], profile->strings[line->function]))
                return (uint8_t)kind;
    }
    return USP_WAIT_NONE;
}

/* `told` caches the answer for each location. */
static enum usp_wait_kind kind_of_stack(const struct usp_profile *profile, usp_id node,
                                        uint8_t *told)
{
    for (size_t i = 0; node && i < MOST_FRAMES; i++, node = profile->nodes[node].caller) {
        usp_id location = profile->frames[profile->nodes[node].frame].location;
        if (told[location] == NOT_YET)
            told[location] = kind_told_by(profile, &profile->locations[location]);
        if (told[location])
            return told[location];
    }
    return USP_WAIT_NONE;
}

void usp_refine_wait_kinds(struct usp_profile *profile)
{
    if (arrlenu(profile->labels) == 1)
        return;
    size_t size = arrlenu(profile->locations) + 1;
    USP_AUTO_FREE uint8_t *told = memset(usp_realloc(NULL, size), NOT_YET, size);
    USP_EACH (trace, profile->traces) {
        /* An engine gives this label first. */
        struct usp_profile_label label = profile->labels[trace->labels];
        const char *value = profile->strings[label.value];
        if (strcmp(profile->strings[label.key], USP_LABEL_WAIT) != 0 ||
            (strcmp(value, usp_wait_kind_name(USP_WAIT_LOCK)) != 0 &&
             strcmp(value, usp_wait_kind_name(USP_WAIT_OTHER)) != 0))
            continue;
        enum usp_wait_kind kind = kind_of_stack(profile, trace->stack, told);
        if (kind == USP_WAIT_NONE)
            continue;
        label.value = usp_profile_string(profile, usp_wait_kind_name(kind));
        trace->labels = usp_profile_label(profile, label);
    }
}
