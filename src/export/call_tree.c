#include "export/call_tree.h"

#include "profile/function_files.h"
#include "profile/placeholders.h"

#define NOT_YET UINT32_MAX

struct info_key {
    usp_id name;
    usp_id module;
    usp_id file;
    uint32_t kind; /* enum usp_call_kind, plus the frame kind for a function */
    uint32_t inlined;
};

/*
 * Caches the call that a node's stack leads to from a given call. The starting call matters because
 * threads share nodes, but not calls.
 */
struct descent {
    uint32_t from;
    uint32_t to;
};

/* One of a location's functions: the one that owns the frame, or an inlined one. */
struct step {
    uint32_t info;
    uint32_t line;
};

struct builder {
    struct usp_call_tree *tree;
    struct usp_profile *profile;
    enum usp_merge merge;
    bool has_threads;
    const struct usp_function_file *files; /* by line */
    struct info_key *info_keys;
    struct usp_intern_set info_set;
    struct usp_intern_set call_set;
    uint32_t *first_steps;    /* by location: the index of its first step */
    struct step *steps;       /* outermost first */
    struct descent *descents; /* by node: the most recent descent */
    usp_id *path;
};

static uint32_t info_for(struct builder *builder, struct info_key key)
{
    const char **strings = builder->profile->strings;
    struct usp_call_info info = {strings[key.name], strings[key.module],
                                 strings[key.file], USP_MIN(key.kind, USP_CALL_FUNCTION),
                                 key.inlined,       NULL};
    if (info.kind == USP_CALL_FUNCTION)
        info.frame_kind = builder->profile->kinds[key.kind - USP_CALL_FUNCTION];
    if (builder->merge < USP_MERGE_BY_CALL)
        key.inlined = info.inlined = false;
    if (builder->merge < USP_MERGE_BY_FUNCTION)
        key.module = key.file = key.kind = 0;
    uint32_t index = USP_INTERN(&builder->info_set, builder->info_keys, key, sizeof key);
    if (index == arrlenu(builder->tree->infos))
        arrput(builder->tree->infos, info);
    return index;
}

static uint32_t callee_of(struct builder *builder, uint32_t parent, struct step step)
{
    struct usp_call call = {.parent = parent,
                            .info = step.info,
                            .line = step.line,
                            .type = builder->tree->calls[parent].type};
    return USP_INTERN(&builder->call_set, builder->tree->calls, call,
                      offsetof(struct usp_call, type));
}

static uint32_t add_heading(struct builder *builder, uint32_t parent, enum usp_call_kind kind,
                            const char *text)
{
    struct info_key key = {.name = usp_profile_string(builder->profile, text), .kind = kind};
    return callee_of(builder, parent, (struct step){.info = info_for(builder, key)});
}

/* A script's file takes the place of a module. Java needs neither: its names have the package. */
static usp_id module_of(const struct usp_profile *profile, const struct usp_location *location,
                        usp_id file)
{
    if (usp_location_is_of_runtime(location))
        return profile->kinds[location->kind]->names_need_file ? file : 0;
    return profile->modules[location->module].path;
}

static void add_steps(struct builder *builder, const struct usp_location *location)
{
    struct usp_profile *profile = builder->profile;
    uint32_t count = USP_MAX(location->line_count, 1);
    for (uint32_t i = count; i-- > 0;) {
        struct usp_line line = {0};
        struct usp_function_file home = {0};
        if (location->line_count) {
            line = profile->lines[location->first_line + i];
            home = builder->files[location->first_line + i];
        }
        struct info_key key = {
            .name = line.function ? line.function : usp_name_by_address(profile, location),
            .module = module_of(profile, location, home.file),
            .file = home.file,
            .kind = USP_CALL_FUNCTION + location->kind,
            .inlined = i + 1 < count,
        };
        struct step step = {.info = info_for(builder, key)};
        if (builder->merge == USP_MERGE_BY_LINE && home.holds_line)
            step.line = line.line;
        arrput(builder->steps, step);
    }
}

static uint32_t add_frame(struct builder *builder, uint32_t call, usp_id frame)
{
    usp_id id = builder->profile->frames[frame].location;
    const struct usp_location *location = &builder->profile->locations[id];
    if (builder->first_steps[id] == NOT_YET) {
        builder->first_steps[id] = (uint32_t)arrlenu(builder->steps);
        add_steps(builder, location);
    }
    for (uint32_t i = 0; i < USP_MAX(location->line_count, 1); i++)
        call = callee_of(builder, call, builder->steps[builder->first_steps[id] + i]);
    return call;
}

static uint32_t add_stack(struct builder *builder, uint32_t from, usp_id node)
{
    const struct usp_node *nodes = builder->profile->nodes;
    for (; node && builder->descents[node].from != from; node = nodes[node].caller)
        arrput(builder->path, node);
    uint32_t call = node ? builder->descents[node].to : from;
    while (arrlenu(builder->path)) {
        node = arrpop(builder->path);
        call = add_frame(builder, call, nodes[node].frame);
        builder->descents[node] = (struct descent){from, call};
    }
    return call;
}

static uint32_t add_trace(struct builder *builder, const struct usp_trace *trace, bool names_event)
{
    struct usp_profile *profile = builder->profile;
    uint32_t call = 0;
    if (names_event)
        call = add_heading(builder, call, USP_CALL_EVENT, profile->value_types[trace->type].event);
    builder->tree->calls[call].type = trace->type;
    if (builder->has_threads && (trace->comm || trace->end))
        call = add_heading(builder, call, USP_CALL_COMMAND,
                           trace->comm ? profile->strings[trace->comm] : "[unknown]");
    USP_AUTO_FREE char *gap = usp_incomplete_marker(profile, trace);
    if (gap)
        call = add_heading(builder, call, USP_CALL_INCOMPLETE, gap);
    call = add_stack(builder, call, trace->stack);
    struct usp_call *leaf = &builder->tree->calls[call];
    leaf->self += trace->count;
    leaf->self_weight = usp_add_weights(leaf->self_weight, trace->weight);
    return call;
}

static void add_to_total(struct usp_call *call, uint64_t samples, uint64_t weight)
{
    call->total += samples;
    call->total_weight = usp_add_weights(call->total_weight, weight);
}

static bool has_several_events(const struct usp_profile *profile)
{
    const struct usp_trace *first = NULL;
    USP_EACH (trace, profile->traces) {
        if (trace->count && !first)
            first = trace;
        if (trace->count && trace->type != first->type)
            return true;
    }
    return false;
}

void usp_call_tree_sum(struct usp_call_tree *tree)
{
    for (size_t i = arrlenu(tree->calls); i-- > 0;) {
        struct usp_call *call = &tree->calls[i];
        add_to_total(call, call->self, call->self_weight);
        if (i > 0)
            add_to_total(&tree->calls[call->parent], call->total, call->total_weight);
    }
}

static void build(struct usp_call_tree *tree, struct usp_profile *profile, enum usp_merge merge,
                  bool has_threads)
{
    *tree = (struct usp_call_tree){.value_types = profile->value_types};
    USP_AUTO_FREE struct usp_function_file *files = usp_function_files(profile);
    struct builder builder = {.tree = tree,
                              .profile = profile,
                              .merge = merge,
                              .has_threads = has_threads,
                              .files = files};
    size_t first_steps_size = arrlenu(profile->locations) * sizeof *builder.first_steps;
    builder.first_steps = memset(usp_realloc(NULL, first_steps_size), 0xff, first_steps_size);
    size_t descents_size = arrlenu(profile->nodes) * sizeof *builder.descents;
    builder.descents = memset(usp_realloc(NULL, descents_size), 0xff, descents_size);
    struct info_key all = {.name = usp_profile_string(profile, "all"), .kind = USP_CALL_ALL};
    arrput(tree->calls, ((struct usp_call){.info = info_for(&builder, all)}));

    bool names_event = has_several_events(profile);
    USP_EACH (trace, profile->traces) {
        uint32_t leaf = trace->count ? add_trace(&builder, trace, names_event) : 0;
        arrput(tree->leaves, leaf);
    }
    usp_call_tree_sum(tree);

    arrfree(builder.info_keys);
    arrfree(builder.steps);
    arrfree(builder.path);
    usp_intern_deinit(&builder.info_set);
    usp_intern_deinit(&builder.call_set);
    free(builder.first_steps);
    free(builder.descents);
}

void usp_call_tree_init(struct usp_call_tree *tree, struct usp_profile *profile,
                        enum usp_merge merge)
{
    build(tree, profile, merge, true);
}

void usp_call_tree_init_functions(struct usp_call_tree *tree, struct usp_profile *profile)
{
    build(tree, profile, USP_MERGE_BY_FUNCTION, false);
}

void usp_call_tree_deinit(struct usp_call_tree *tree)
{
    arrfree(tree->infos);
    arrfree(tree->calls);
    arrfree(tree->leaves);
}
