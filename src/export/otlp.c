#include "export/otlp.h"

#include "export/export.h"
#include "export/measure.h"
#include "export/otlp_dictionary.h"

#include <unspool/version.h>

enum {
    PROFILE_ID_SIZE = 16,
    OWN_TAGS = 3,
    MOST_SAMPLE_ATTRIBUTES = 3,
};

/* What makes two traces one sample. */
struct identity {
    int32_t stack;
    int32_t pid;
    int32_t tid;
    usp_id comm;
};

static Otlp__Sample *sample_for(struct usp_otlp_dictionary *dictionary, struct identity identity)
{
    Otlp__Sample *sample = USP_MESSAGE(&dictionary->arena, otlp__sample);
    const char *comm = dictionary->catalog.profile->strings[identity.comm];
    sample->stack = identity.stack;
    USP_RESERVE(&dictionary->arena, sample, attributes, MOST_SAMPLE_ATTRIBUTES);
    if (identity.pid >= 0) {
        USP_APPEND(sample, attributes,
                   usp_otlp_attribute(dictionary, "process.pid", NULL, identity.pid));
        USP_APPEND(sample, attributes,
                   usp_otlp_attribute(dictionary, "thread.id", NULL, identity.tid));
    }
    if (*comm)
        USP_APPEND(sample, attributes, usp_otlp_attribute(dictionary, "thread.name", comm, 0));
    USP_RESERVE(&dictionary->arena, sample, values, 1);
    USP_APPEND(sample, values, 0);
    return sample;
}

static void add_samples(struct usp_otlp_dictionary *dictionary, const usp_id *traces, usp_id event,
                        Otlp__Profile *out)
{
    struct identity *identities = NULL;
    struct usp_intern_set set = {0};
    USP_RESERVE(&dictionary->arena, out, samples, arrlenu(traces));
    USP_EACH (id, traces) {
        const struct usp_trace *trace = &dictionary->catalog.profile->traces[*id];
        if (trace->event != event)
            continue;
        struct identity identity = {usp_otlp_stack(dictionary, trace), trace->pid, trace->tid,
                                    trace->comm};
        size_t index = USP_INTERN(&set, identities, identity, sizeof identity);
        if (index == out->n_samples)
            USP_APPEND(out, samples, sample_for(dictionary, identity));
        int64_t *value = out->samples[index]->values;
        *value = usp_signed_weight(usp_add_weights((uint64_t)*value, trace->weight));
    }
    arrfree(identities);
    usp_intern_deinit(&set);
}

static Otlp__Profile *profile_for(struct usp_otlp_dictionary *dictionary, const usp_id *traces,
                                  const struct usp_measure *measure)
{
    Otlp__Profile *out = USP_MESSAGE(&dictionary->arena, otlp__profile);
    out->measure = USP_MESSAGE(&dictionary->arena, otlp__measure);
    out->measure->type = (int32_t)usp_catalog_text(&dictionary->catalog, measure->type);
    out->measure->unit = (int32_t)usp_catalog_text(&dictionary->catalog, measure->unit);
    out->period_measure = out->measure;
    out->period = usp_signed_weight(measure->period);
    struct usp_range dates = usp_profile_dates(dictionary->catalog.profile);
    out->start_ns = dates.start;
    out->duration_ns = dates.end - dates.start;
    out->id = (ProtobufCBinaryData){PROFILE_ID_SIZE,
                                    usp_arena_alloc(&dictionary->arena, PROFILE_ID_SIZE)};
    arc4random_buf(out->id.data, out->id.len);
    add_samples(dictionary, traces, measure->event, out);
    return out;
}

/* The first that has a key stays. */
static void add_tag(struct usp_otlp_dictionary *dictionary, struct usp_tag tag, Otlp__Resource *out)
{
    char *key = usp_otlp_text(dictionary, tag.key)->text;
    for (size_t i = 0; i < out->n_attributes; i++)
        if (!strcmp(out->attributes[i]->key, key))
            return;
    if (!tag.value || !*tag.value)
        return;
    Otlp__KeyValue *pair = USP_MESSAGE(&dictionary->arena, otlp__key_value);
    pair->key = key;
    pair->value = usp_otlp_text(dictionary, tag.value);
    USP_APPEND(out, attributes, pair);
}

static Otlp__ResourceProfiles *resource_for(struct usp_otlp_dictionary *dictionary,
                                            const struct usp_origin *origin,
                                            const struct usp_tag *tags)
{
    const struct usp_profile *profile = dictionary->catalog.profile;
    Otlp__ResourceProfiles *out = USP_MESSAGE(&dictionary->arena, otlp__resource_profiles);
    Otlp__Resource *resource = out->resource = USP_MESSAGE(&dictionary->arena, otlp__resource);
    USP_RESERVE(&dictionary->arena, resource, attributes, OWN_TAGS + arrlenu(tags));
    add_tag(dictionary, (struct usp_tag){"service.name", origin->service}, resource);
    add_tag(dictionary, (struct usp_tag){"container.id", origin->container}, resource);
    USP_EACH (tag, tags)
        add_tag(dictionary, *tag, resource);
    add_tag(dictionary, (struct usp_tag){"host.name", profile->strings[profile->host]}, resource);
    return out;
}

static Otlp__ScopeProfiles *scope_for(struct usp_otlp_dictionary *dictionary, const usp_id *traces,
                                      const struct usp_measure *measures)
{
    Otlp__ScopeProfiles *out = USP_MESSAGE(&dictionary->arena, otlp__scope_profiles);
    out->scope = USP_MESSAGE(&dictionary->arena, otlp__scope);
    out->scope->name = "unspool";
    out->scope->version = (char *)usp_version();
    USP_RESERVE(&dictionary->arena, out, profiles, arrlenu(measures));
    USP_EACH (measure, measures) {
        Otlp__Profile *profile = profile_for(dictionary, traces, measure);
        if (profile->n_samples)
            USP_APPEND(out, profiles, profile);
    }
    return out;
}

uint8_t *usp_otlp_encode(struct usp_profile *profile, const struct usp_otlp_options *options)
{
    struct usp_otlp_dictionary dictionary;
    usp_otlp_dictionary_init(&dictionary, profile);
    struct usp_measure *measures = usp_measures_of(profile);
    struct usp_origin *origins = usp_origins_of(profile, options->service);
    Otlp__Request *request = USP_MESSAGE(&dictionary.arena, otlp__request);
    USP_RESERVE(&dictionary.arena, request, resources, arrlenu(origins));
    USP_EACH (origin, origins) {
        Otlp__ResourceProfiles *resource = resource_for(&dictionary, origin, options->tags);
        USP_RESERVE(&dictionary.arena, resource, scopes, 1);
        USP_APPEND(resource, scopes, scope_for(&dictionary, origin->traces, measures));
        USP_APPEND(request, resources, resource);
    }
    request->dictionary = usp_otlp_dictionary_finish(&dictionary);
    uint8_t *bytes = usp_message_pack(&request->base, options->is_gzipped);
    usp_origins_free(origins);
    arrfree(measures);
    usp_otlp_dictionary_deinit(&dictionary);
    return bytes;
}

void usp_write_otlp(struct usp_profile *profile, FILE *out)
{
    uint8_t *bytes = usp_otlp_encode(profile, &(struct usp_otlp_options){0});
    usp_message_write(bytes, out);
}
