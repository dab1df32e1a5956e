#include "process/collector.h"

#include "symbol/symbolizer.h"
#include "walk/rule_cache.h"
#include "walk/snapshot.h"

enum {
    CACHED_FRAME_BITS = 14
};

struct cached_frame {
    uint64_t address;
    uint64_t stamp;
    uint64_t manner; /* see manner_of(); 0 in an empty slot */
    usp_id frame;
};

struct path_step {
    uint64_t address;
    uint64_t manner;
    usp_id node;
};

/* What holds only for the profile that is being filled. */
struct memory_of_profile {
    struct cached_frame frames[1 << CACHED_FRAME_BITS];
    usp_id vias[USP_VIA_COUNT];
    /* The last stack, outermost first. The next mostly starts the same way. */
    uint64_t path_stamp;
    size_t path_length;
    struct path_step path[USP_MAX_FRAMES];
};

/* After a fork, each process generates code of its own into the mappings that it inherited. */
struct module_key {
    struct usp_module *module;
    intptr_t runner; /* as wide as a pointer, since keys are compared by their bytes */
};

struct module_entry {
    struct module_key key;
    usp_id value;
};

struct usp_collector {
    struct usp_collector_options options;
    struct usp_profile *profile;
    struct memory_of_profile *memory;
    struct module_entry *module_ids;
    struct module_entry *instances;
    uint32_t instance_count;
};

static void start_profile(struct usp_collector *collector)
{
    collector->profile = usp_profile_create(collector->options.keeps_samples);
    free(collector->memory);
    collector->memory = USP_NEW(struct memory_of_profile);
    hmfree(collector->module_ids);
    for (unsigned via = 0; via < USP_VIA_COUNT; via++)
        collector->memory->vias[via] = usp_profile_string(collector->profile, usp_via_name(via));
}

struct usp_collector *usp_collector_create(const struct usp_collector_options *options)
{
    struct usp_collector *collector = USP_NEW(struct usp_collector);
    collector->options = *options;
    start_profile(collector);
    return collector;
}

void usp_collector_destroy(struct usp_collector *collector)
{
    usp_profile_destroy(collector->profile);
    free(collector->memory);
    hmfree(collector->module_ids);
    hmfree(collector->instances);
    free(collector);
}

struct usp_profile *usp_collector_profile(struct usp_collector *collector)
{
    return collector->profile;
}

struct usp_profile *usp_collector_take(struct usp_collector *collector)
{
    struct usp_profile *profile = collector->profile;
    start_profile(collector);
    return profile;
}

void usp_collector_part_with(struct usp_collector *collector, struct usp_module *module)
{
    for (size_t i = hmlenu(collector->instances); i-- > 0;) {
        struct module_key key = collector->instances[i].key;
        if (key.module == module)
            (void)hmdel(collector->instances, key);
    }
    arrput(collector->profile->departing, module);
}

struct usp_profile_module usp_collector_describe(struct usp_profile *profile,
                                                 struct usp_module *module)
{
    char build_id[USP_BUILD_ID_TEXT_SIZE];
    usp_build_id_text(module->object ? &module->object->build_id : &module->identity.build_id,
                      build_id);
    struct usp_profile_module entry = {.live = module};
    entry.path = usp_profile_string(profile, module->identity.path);
    entry.build_id = usp_profile_string(profile, build_id);
    entry.problem = usp_profile_string(profile, module->problem);
    return entry;
}

static usp_id module_id(struct usp_collector *collector, struct usp_module *module, int32_t runner)
{
    struct module_key key = {module, runner};
    usp_id id = hmget(collector->module_ids, key);
    if (id)
        return id;
    module->is_sampled = true;
    uint32_t instance = hmget(collector->instances, key);
    if (!instance) {
        instance = ++collector->instance_count;
        hmput(collector->instances, key, instance);
    }
    struct usp_profile_module entry = usp_collector_describe(collector->profile, module);
    entry.instance = instance;
    entry.runner = runner;
    id = usp_profile_module(collector->profile, entry);
    hmput(collector->module_ids, key, id);
    return id;
}

static struct usp_location locate(struct usp_collector *collector,
                                  const struct usp_observation *observation,
                                  const struct usp_frame *frame)
{
    uint64_t address = usp_frame_instruction(frame);
    struct usp_location location = {.address = address, .function_start = address};
    if (frame->via == USP_VIA_KERNEL) {
        usp_id path = usp_profile_string(collector->profile, "[kernel]");
        location.module =
            usp_profile_module(collector->profile, (struct usp_profile_module){.path = path});
        location.kind = USP_KIND_KERNEL;
        return location;
    }
    const struct usp_mapping *mapping = usp_space_find(observation->space, address);
    if (!mapping)
        return location;
    struct usp_module *module = mapping->module;
    bool in_file = usp_mapping_file_address(mapping, address, &location.address);
    bool generated = usp_mapping_is_generated(mapping);
    /* Without its file, the offset in it is the best that outlasts the process. */
    if (!in_file && !generated)
        location.address = address - mapping->addresses.start + mapping->offset;
    location.function_start = in_file && collector->options.finds_functions
                                  ? usp_lazy_table_function(module->table, location.address)
                                  : location.address;
    location.module = module_id(collector, module, generated ? observation->pid : 0);
    return location;
}

static usp_id location_id(struct usp_collector *collector, const struct usp_runtime *runtime,
                          uint32_t number, struct usp_location location)
{
    struct usp_profile *profile = collector->profile;
    const struct usp_frame_info *info = runtime ? usp_frame_info_at(&runtime->infos, number) : NULL;
    if (!info)
        return usp_profile_location(profile, location);
    location.kind = usp_profile_kind(profile, info->kind);
    location.traits = info->traits;
    struct usp_line lines[USP_MAX_INLINED];
    for (; info && info->function && location.line_count < USP_MAX_INLINED;
         info = usp_frame_info_at(&runtime->infos, info->caller)) {
        struct usp_line *line = &lines[location.line_count++];
        line->function = usp_profile_string(profile, info->function);
        line->file = usp_profile_string(profile, info->file);
        line->line = info->line;
    }
    return usp_profile_runtime_location(profile, location, lines);
}

static uint64_t manner_of(const struct usp_frame *frame)
{
    return ((uint64_t)frame->info << 32) + 1 + (uint64_t)2 * frame->via + frame->is_return_address;
}

/* A fork keeps its parent's stamp, but numbers its infos anew. */
static uint64_t stamp_of(const struct usp_observation *observation)
{
    uint64_t serial = observation->runtime ? observation->runtime->serial : 0;
    return observation->space->stamp + serial * USP_HASH_MULTIPLIER;
}

static usp_id frame_id(struct usp_collector *collector, const struct usp_observation *observation,
                       const struct usp_frame *frame)
{
    const struct usp_space *space = observation->space;
    uint64_t key = frame->address + ((uint64_t)frame->info << 32);
    uint64_t stamp = frame->info ? stamp_of(observation) : space->stamp;
    struct cached_frame *slot =
        &collector->memory->frames[usp_cache_slot(space, key, CACHED_FRAME_BITS)];
    if (slot->address == frame->address && slot->stamp == stamp && slot->manner == manner_of(frame))
        return slot->frame;
    struct usp_location location = locate(collector, observation, frame);
    struct usp_profile_frame entry = {
        frame->address, location_id(collector, observation->runtime, frame->info, location),
        collector->memory->vias[frame->via]};
    usp_id id = usp_profile_frame(collector->profile, entry);
    if (location.module) /* a hole can be filled without a new stamp */
        *slot = (struct cached_frame){frame->address, stamp, manner_of(frame), id};
    return id;
}

static usp_id stack_id(struct usp_collector *collector, const struct usp_observation *observation)
{
    const struct usp_stack *stack = observation->stack;
    struct memory_of_profile *memory = collector->memory;
    size_t shared = memory->path_stamp == stamp_of(observation) ? memory->path_length : 0;
    usp_id node = 0;
    for (size_t depth = 0; depth < stack->count; depth++) {
        const struct usp_frame *frame = &stack->frames[stack->count - 1 - depth];
        struct path_step *step = &memory->path[depth];
        if (depth >= shared || step->address != frame->address ||
            step->manner != manner_of(frame)) {
            struct usp_node entry = {node, frame_id(collector, observation, frame)};
            *step = (struct path_step){frame->address, manner_of(frame),
                                       usp_profile_node(collector->profile, entry)};
            shared = 0;
        }
        node = step->node;
    }
    memory->path_stamp = stamp_of(observation);
    memory->path_length = stack->end == USP_END_UNMAPPED_ADDRESS ? 0 : stack->count;
    return node;
}

void usp_collector_add(struct usp_collector *collector, const struct usp_observation *observation)
{
    struct usp_profile *profile = collector->profile;
    struct usp_trace trace = {.pid = observation->pid, .tid = observation->tid};
    struct usp_runtime *runtime = observation->runtime;
    const char *thread_name = runtime ? usp_runtime_thread_name(runtime, observation->tid) : NULL;
    if (runtime && runtime->warning)
        usp_profile_note(profile, runtime->warning);
    trace.comm = usp_profile_string(profile, thread_name ?: observation->comm);
    trace.type =
        usp_profile_value_type(profile, (struct usp_value_type){.event = observation->event});
    trace.stack = stack_id(collector, observation);
    trace.end = usp_profile_string(profile, usp_end_name(observation->stack->end));
    trace.cgroup_id = observation->cgroup_id;
    trace.cgroup = usp_profile_string(profile, observation->cgroup);
    if (observation->stack->end != USP_END_NO_USER_STACK)
        trace.unwound_in = observation->unwound_in;
    usp_profile_add_sample(profile, (struct usp_sample){observation->time_ns, observation->period,
                                                        usp_profile_trace(profile, trace), 0});
}
