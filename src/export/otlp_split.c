/* Splits the requests that otlp.c writes: between profiles, or within the profile if only one. */
#include "export/otlp.pb-c.h"
#include "export/split.h"

struct tables {
    struct usp_subset stacks, locations, mappings, functions, attributes, strings;
};

/* Returns NULL unless the request has a dictionary, and one scope for each resource. */
static Otlp__Request *unpack(struct usp_arena *arena, struct usp_bytes bytes)
{
    Otlp__Request *request = usp_message_unpack(arena, &otlp__request__descriptor, bytes);
    for (size_t i = 0; request && i < request->n_resources; i++)
        if (request->resources[i]->n_scopes != 1)
            return NULL;
    return request && request->dictionary ? request : NULL;
}

/* Returns an stb_ds array. */
static Otlp__Profile **profiles_in(const Otlp__Request *request)
{
    Otlp__Profile **profiles = NULL;
    for (size_t i = 0; i < request->n_resources; i++) {
        const Otlp__ScopeProfiles *scope = *request->resources[i]->scopes;
        for (size_t at = 0; at < scope->n_profiles; at++)
            arrput(profiles, scope->profiles[at]);
    }
    return profiles;
}

/* Pyroscope measures a request after converting it to pprof, where samples do not share stacks. */
static void add_extent(const Otlp__Dictionary *dictionary, const Otlp__Profile *profile,
                       struct usp_extent *extent)
{
    extent->sample_count += profile->n_samples;
    extent->start_ns = profile->start_ns;
    for (size_t i = 0; i < profile->n_samples; i++) {
        size_t stack = (size_t)profile->samples[i]->stack;
        if (stack < dictionary->n_stacks)
            extent->size += protobuf_c_message_get_packed_size(&dictionary->stacks[stack]->base);
    }
}

static bool measure(struct usp_bytes whole, struct usp_extent *extent)
{
    struct usp_arena arena = {0};
    Otlp__Request *request = unpack(&arena, whole);
    if (request) {
        Otlp__Profile **profiles = profiles_in(request);
        *extent = (struct usp_extent){0};
        USP_EACH (profile, profiles)
            add_extent(request->dictionary, *profile, extent);
        arrfree(profiles);
        request->dictionary->n_stacks = 0; /* add_extent has counted the stacks */
        extent->size += otlp__request__get_packed_size(request);
    }
    usp_arena_deinit(&arena);
    return request;
}

static void keep(struct usp_subset *table, int32_t *index)
{
    *index = (int32_t)usp_subset_keep(table, (uint32_t)*index);
}

static void keep_all(struct usp_subset *table, int32_t *indexes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        keep(table, &indexes[i]);
}

static void keep_profile(struct tables *tables, Otlp__Profile *profile)
{
    Otlp__Measure *measures[] = {profile->measure, profile->period_measure};
    for (size_t i = 0; i < USP_COUNT(measures); i++) {
        if (measures[i]) {
            keep(&tables->strings, &measures[i]->type);
            keep(&tables->strings, &measures[i]->unit);
        }
    }
    for (size_t i = 0; i < profile->n_samples; i++) {
        Otlp__Sample *sample = profile->samples[i];
        keep(&tables->stacks, &sample->stack);
        keep_all(&tables->attributes, sample->attributes, sample->n_attributes);
    }
}

/* The order matters: each table refers only to tables that are visited after it. */
static void keep_what_stacks_use(struct tables *tables)
{
    for (size_t i = 0; i < tables->stacks.count; i++) {
        Otlp__Stack *stack = tables->stacks.kept[i];
        keep_all(&tables->locations, stack->locations, stack->n_locations);
    }
    for (size_t i = 0; i < tables->locations.count; i++) {
        Otlp__Location *location = tables->locations.kept[i];
        keep(&tables->mappings, &location->mapping);
        keep_all(&tables->attributes, location->attributes, location->n_attributes);
        for (size_t at = 0; at < location->n_lines; at++)
            keep(&tables->functions, &location->lines[at]->function);
    }
    for (size_t i = 0; i < tables->mappings.count; i++) {
        Otlp__Mapping *mapping = tables->mappings.kept[i];
        keep(&tables->strings, &mapping->path);
        keep_all(&tables->attributes, mapping->attributes, mapping->n_attributes);
    }
    for (size_t i = 0; i < tables->functions.count; i++) {
        Otlp__Function *function = tables->functions.kept[i];
        keep(&tables->strings, &function->name);
        keep(&tables->strings, &function->file);
    }
    for (size_t i = 0; i < tables->attributes.count; i++) {
        Otlp__Attribute *attribute = tables->attributes.kept[i];
        keep(&tables->strings, &attribute->key);
    }
}

static bool prune_tables(struct usp_arena *arena, Otlp__Dictionary *dictionary,
                         Otlp__Profile **profiles)
{
    bool is_damaged = false;
    struct tables tables = {USP_SUBSET(arena, dictionary, stacks, &is_damaged),
                            USP_SUBSET(arena, dictionary, locations, &is_damaged),
                            USP_SUBSET(arena, dictionary, mappings, &is_damaged),
                            USP_SUBSET(arena, dictionary, functions, &is_damaged),
                            USP_SUBSET(arena, dictionary, attributes, &is_damaged),
                            USP_SUBSET(arena, dictionary, strings, &is_damaged)};
    struct usp_subset *all[] = {&tables.stacks,    &tables.locations,  &tables.mappings,
                                &tables.functions, &tables.attributes, &tables.strings};
    for (size_t i = 0; i < USP_COUNT(all); i++)
        usp_subset_keep(all[i], 0); /* the empty item */
    USP_EACH (profile, profiles)
        keep_profile(&tables, *profile);
    keep_what_stacks_use(&tables);
    USP_APPLY_SUBSET(dictionary, stacks, tables.stacks);
    USP_APPLY_SUBSET(dictionary, locations, tables.locations);
    USP_APPLY_SUBSET(dictionary, mappings, tables.mappings);
    USP_APPLY_SUBSET(dictionary, functions, tables.functions);
    USP_APPLY_SUBSET(dictionary, attributes, tables.attributes);
    USP_APPLY_SUBSET(dictionary, strings, tables.strings);
    return !is_damaged;
}

/* Returns false if there is nothing to halve. */
static bool halve(Otlp__Request *request, unsigned which)
{
    if (request->n_resources > 1) {
        struct usp_range kept = usp_half_of(request->n_resources, which);
        request->resources += kept.start;
        request->n_resources = kept.end - kept.start;
        return true;
    }
    Otlp__ScopeProfiles *scope = request->n_resources ? *(*request->resources)->scopes : NULL;
    if (scope && scope->n_profiles > 1) {
        struct usp_range kept = usp_half_of(scope->n_profiles, which);
        scope->profiles += kept.start;
        scope->n_profiles = kept.end - kept.start;
        return true;
    }
    Otlp__Profile *profile = scope && scope->n_profiles ? *scope->profiles : NULL;
    if (!profile || profile->n_samples < 2)
        return false;
    struct usp_range kept = usp_half_of(profile->n_samples, which);
    profile->samples += kept.start;
    profile->n_samples = kept.end - kept.start;
    usp_halve_time(&profile->start_ns, &profile->duration_ns, which);
    arc4random_buf(profile->id.data, profile->id.len);
    return true;
}

static bool cut(struct usp_bytes whole, unsigned which, struct usp_half *half)
{
    struct usp_arena arena = {0};
    Otlp__Request *request = unpack(&arena, whole);
    *half = (struct usp_half){0};
    Otlp__Profile **profiles = request && halve(request, which) ? profiles_in(request) : NULL;
    USP_EACH (profile, profiles) {
        for (size_t i = 0; i < (*profile)->n_samples; i++) {
            const Otlp__Sample *sample = (*profile)->samples[i];
            half->weight += sample->n_values ? (double)*sample->values : 0;
        }
    }
    if (profiles && prune_tables(&arena, request->dictionary, profiles))
        half->bytes = usp_message_pack(&request->base, usp_message_is_gzipped(whole));
    arrfree(profiles);
    usp_arena_deinit(&arena);
    return half->bytes;
}

const struct usp_splitter usp_otlp_splitter = {measure, cut};
