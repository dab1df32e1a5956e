#include "profile/thinning.h"

#include "runtime/runtime.h"

/* Each of these is a set of kinds of frames. */
struct verdict {
    uint8_t kind;
    uint8_t dropped_beside; /* it goes from a stack that has one of these */
};

static void thin(struct usp_profile *profile, const struct verdict *by_location)
{
    size_t count = arrlenu(profile->nodes);
    USP_AUTO_FREE struct {
        usp_id thinned;
        uint8_t kinds;
        uint8_t dropped_beside;
    } *stacks = usp_zalloc(count, sizeof *stacks);
    for (size_t i = 1; i < count; i++) {
        struct usp_node node = profile->nodes[i];
        struct verdict verdict = by_location[profile->frames[node.frame].location];
        stacks[i] = stacks[node.caller];
        stacks[i].kinds |= verdict.kind;
        stacks[i].dropped_beside |= verdict.dropped_beside;
        node.caller = stacks[i].thinned;
        if (!verdict.dropped_beside)
            stacks[i].thinned =
                stacks[i].dropped_beside ? usp_profile_node(profile, node) : (usp_id)i;
    }
    USP_EACH (trace, profile->traces)
        if (stacks[trace->stack].kinds & stacks[trace->stack].dropped_beside)
            trace->stack = stacks[trace->stack].thinned;
}

void usp_profile_drop_names(struct usp_profile *profile)
{
    USP_AUTO_FREE struct verdict *verdicts =
        usp_zalloc(arrlenu(profile->locations), sizeof *verdicts);
    bool has_merged = false;
    for (size_t i = 0; i < arrlenu(profile->locations); i++) {
        struct usp_location *location = &profile->locations[i];
        location->line_count = 0;
        location->function_start = location->address;
        verdicts[i].kind = (uint8_t)USP_BIT(location->kind);
        verdicts[i].dropped_beside = usp_kind_is_woven(location->kind) ? verdicts[i].kind : 0;
        has_merged |= verdicts[i].dropped_beside;
    }
    if (has_merged)
        thin(profile, verdicts);
}

void usp_profile_hide_interpreters(struct usp_profile *profile)
{
    USP_AUTO_FREE struct verdict *verdicts =
        usp_zalloc(arrlenu(profile->locations), sizeof *verdicts);
    for (size_t i = 0; i < arrlenu(profile->locations); i++) {
        const struct usp_location *location = &profile->locations[i];
        const char *path = profile->strings[profile->modules[location->module].path];
        enum usp_frame_kind served = usp_runtime_frames_of_file(path);
        if (usp_path_is_anonymous(path) && !location->line_count) /* YJIT's */
            served = USP_KIND_RUBY;
        verdicts[i].kind = (uint8_t)USP_BIT(location->kind);
        if (location->kind == USP_KIND_NATIVE && usp_kind_is_script(served))
            verdicts[i].dropped_beside = (uint8_t)USP_BIT(served);
    }
    thin(profile, verdicts);
}
