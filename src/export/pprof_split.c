/* Splits the profiles that pprof.c writes, in which an item's id is its index plus 1. */
#include "export/pprof.pb-c.h"
#include "export/split.h"

struct tables {
    struct usp_subset locations, mappings, functions, strings;
};

static bool measure(struct usp_bytes whole, struct usp_extent *extent)
{
    struct usp_arena arena = {0};
    const Pprof__Profile *profile = usp_message_unpack(&arena, &pprof__profile__descriptor, whole);
    if (profile)
        *extent = (struct usp_extent){pprof__profile__get_packed_size(profile), profile->n_samples,
                                      (uint64_t)profile->start_ns};
    usp_arena_deinit(&arena);
    return profile;
}

static void keep_item(struct usp_subset *table, uint64_t *id)
{
    if (*id)
        *id = usp_subset_keep(table, *id - 1) + 1;
}

static void keep_text(struct tables *tables, int64_t *text)
{
    *text = (int64_t)usp_subset_keep(&tables->strings, (uint64_t)*text);
}

static void keep_measure(struct tables *tables, Pprof__Measure *type)
{
    keep_text(tables, &type->type);
    keep_text(tables, &type->unit);
}

static void keep_sample(struct tables *tables, Pprof__Sample *sample)
{
    for (size_t i = 0; i < sample->n_locations; i++)
        keep_item(&tables->locations, &sample->locations[i]);
    for (size_t i = 0; i < sample->n_labels; i++) {
        keep_text(tables, &sample->labels[i]->key);
        keep_text(tables, &sample->labels[i]->text);
    }
}

static void keep_what_locations_use(struct tables *tables)
{
    for (size_t i = 0; i < tables->locations.count; i++) {
        Pprof__Location *location = tables->locations.kept[i];
        location->id = i + 1;
        keep_item(&tables->mappings, &location->mapping);
        for (size_t at = 0; at < location->n_lines; at++)
            keep_item(&tables->functions, &location->lines[at]->function);
    }
    for (size_t i = 0; i < tables->mappings.count; i++) {
        Pprof__Mapping *mapping = tables->mappings.kept[i];
        mapping->id = i + 1;
        keep_text(tables, &mapping->path);
        keep_text(tables, &mapping->build_id);
    }
    for (size_t i = 0; i < tables->functions.count; i++) {
        Pprof__Function *function = tables->functions.kept[i];
        function->id = i + 1;
        keep_text(tables, &function->name);
        keep_text(tables, &function->file);
    }
}

static bool prune_tables(struct usp_arena *arena, Pprof__Profile *profile)
{
    bool is_damaged = false;
    struct tables tables = {USP_SUBSET(arena, profile, locations, &is_damaged),
                            USP_SUBSET(arena, profile, mappings, &is_damaged),
                            USP_SUBSET(arena, profile, functions, &is_damaged),
                            USP_SUBSET(arena, profile, strings, &is_damaged)};
    usp_subset_keep(&tables.strings, 0);
    if (profile->n_mappings) /* the main program's mapping stays first */
        usp_subset_keep(&tables.mappings, 0);
    for (size_t i = 0; i < profile->n_measures; i++)
        keep_measure(&tables, profile->measures[i]);
    if (profile->period_measure)
        keep_measure(&tables, profile->period_measure);
    for (size_t i = 0; i < profile->n_comments; i++)
        keep_text(&tables, &profile->comments[i]);
    for (size_t i = 0; i < profile->n_samples; i++)
        keep_sample(&tables, profile->samples[i]);
    keep_what_locations_use(&tables);
    USP_APPLY_SUBSET(profile, locations, tables.locations);
    USP_APPLY_SUBSET(profile, mappings, tables.mappings);
    USP_APPLY_SUBSET(profile, functions, tables.functions);
    USP_APPLY_SUBSET(profile, strings, tables.strings);
    return !is_damaged;
}

static bool cut(struct usp_bytes whole, unsigned which, struct usp_half *half)
{
    struct usp_arena arena = {0};
    Pprof__Profile *profile = usp_message_unpack(&arena, &pprof__profile__descriptor, whole);
    *half = (struct usp_half){0};
    if (profile && profile->n_samples > 1) {
        struct usp_range kept = usp_half_of(profile->n_samples, which);
        profile->samples += kept.start;
        profile->n_samples = kept.end - kept.start;
        for (size_t i = 0; i < profile->n_samples; i++)
            half->weight +=
                profile->samples[i]->n_values ? (double)*profile->samples[i]->values : 0;
        usp_halve_time((uint64_t *)&profile->start_ns, (uint64_t *)&profile->duration_ns, which);
        if (prune_tables(&arena, profile))
            half->bytes = usp_message_pack(&profile->base, usp_message_is_gzipped(whole));
    }
    usp_arena_deinit(&arena);
    return half->bytes;
}

const struct usp_splitter usp_pprof_splitter = {measure, cut};
