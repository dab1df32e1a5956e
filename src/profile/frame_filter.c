#include "profile/frame_filter.h"

#include "walk/module.h"

/* A set of a profile's kinds of frames. */
typedef uint64_t kind_set;
_Static_assert(USP_MOST_KINDS <= 8 * sizeof(kind_set), "each kind has a bit");

/* What is known of the stack that ends at one node. */
struct node_state {
    kind_set kinds;        /* the kinds of its frames */
    usp_id filtered;       /* the stack without its dropped frames */
    kind_set filtered_for; /* the kinds that `filtered` was computed for; 0 if none yet */
};

/*
 * `dropped_beside` has a set of kinds for each location. The location is removed from every stack
 * that has a frame of one of those kinds.
 */
static void drop_frames(struct usp_profile *profile, const kind_set *dropped_beside)
{
    size_t count = arrlenu(profile->nodes);
    USP_AUTO_FREE struct node_state *states = usp_zalloc(count, sizeof *states);
    for (size_t i = 1; i < count; i++) {
        const struct usp_node *node = &profile->nodes[i];
        uint32_t kind = profile->locations[profile->frames[node->frame].location].kind;
        states[i].kinds = states[node->caller].kinds | USP_BIT(kind);
    }
    usp_id *path = NULL;
    USP_EACH (trace, profile->traces) {
        kind_set kinds = states[trace->stack].kinds;
        usp_id id = trace->stack;
        /* Stacks share their callers, which have usually been filtered for the same kinds. */
        for (; id && states[id].filtered_for != kinds; id = profile->nodes[id].caller)
            arrput(path, id);
        trace->stack = states[id].filtered;
        while (arrlenu(path)) {
            id = arrpop(path);
            usp_id frame = profile->nodes[id].frame;
            if (!(dropped_beside[profile->frames[frame].location] & kinds))
                trace->stack = usp_profile_node(profile, (struct usp_node){trace->stack, frame});
            states[id].filtered = trace->stack;
            states[id].filtered_for = kinds;
        }
    }
    arrfree(path);
}

void usp_profile_drop_names(struct usp_profile *profile)
{
    USP_AUTO_FREE kind_set *dropped_beside =
        usp_zalloc(arrlenu(profile->locations), sizeof *dropped_beside);
    bool drops_any = false;
    profile->was_named = false;
    USP_CLEAR(profile->lines); /* or a recording would still store them */
    USP_EACH (location, profile->locations) {
        location->first_line = location->line_count = 0;
        location->function_start = location->address;
        if (profile->kinds[location->kind]->is_off_stack) {
            dropped_beside[location - profile->locations] = USP_BIT(location->kind);
            drops_any = true;
        }
    }
    if (drops_any)
        drop_frames(profile, dropped_beside);
}

uint64_t *usp_interpreted_kinds(const struct usp_profile *profile)
{
    kind_set *kinds = usp_zalloc(arrlenu(profile->modules), sizeof *kinds);
    for (size_t kind = 0; kind < arrlenu(profile->kinds); kind++)
        USP_EACH (module, profile->modules)
            if (usp_is_interpreter_file(profile->kinds[kind], profile->strings[module->path]))
                kinds[module - profile->modules] |= USP_BIT(kind);
    return kinds;
}

void usp_profile_hide_interpreters(struct usp_profile *profile)
{
    kind_set with_unnamed_code = 0;
    for (size_t kind = 0; kind < arrlenu(profile->kinds); kind++)
        with_unnamed_code |= profile->kinds[kind]->has_unnamed_code ? USP_BIT(kind) : 0;
    USP_AUTO_FREE kind_set *interpreted_kinds = usp_interpreted_kinds(profile);
    USP_AUTO_FREE kind_set *dropped_beside =
        usp_zalloc(arrlenu(profile->locations), sizeof *dropped_beside);
    USP_EACH (location, profile->locations) {
        const char *path = profile->strings[profile->modules[location->module].path];
        bool is_unnamed_code = usp_path_is_anonymous(path) && !location->line_count;
        if (location->kind == USP_KIND_NATIVE)
            dropped_beside[location - profile->locations] =
                is_unnamed_code ? with_unnamed_code : interpreted_kinds[location->module];
    }
    drop_frames(profile, dropped_beside);
}

void usp_profile_hide_kernel(struct usp_profile *profile)
{
    USP_AUTO_FREE kind_set *dropped_beside =
        usp_zalloc(arrlenu(profile->locations) + 1, sizeof *dropped_beside);
    USP_EACH (location, profile->locations)
        if (location->kind == USP_KIND_KERNEL)
            dropped_beside[location - profile->locations] = USP_BIT(USP_KIND_KERNEL);
    drop_frames(profile, dropped_beside);
}
