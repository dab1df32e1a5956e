#include "export/origin.h"

#include "profile/container.h"

enum {
    SHORT_ID_LENGTH = 12
};

static char *service_in(const char *cgroup)
{
    static const char ending[] = ".service";
    const char *container = usp_container_id_in(cgroup);
    if (container)
        return usp_format("container-%.*s", SHORT_ID_LENGTH, container);
    USP_AUTO_FREE char *copy = usp_strdup(cgroup);
    const char *unit = "unknown_service"; /* OpenTelemetry's default */
    for (char *rest = copy, *name; (name = strsep(&rest, "/"));) {
        size_t length = strlen(name);
        if (length > strlen(ending) && !strcmp(name + length - strlen(ending), ending)) {
            name[length - strlen(ending)] = '\0';
            unit = name;
        }
    }
    return usp_strdup(unit);
}

static size_t origin_for(struct usp_origin **origins, const char *cgroup, const char *service)
{
    const char *id = usp_container_id_in(cgroup);
    struct usp_origin origin = {service ? usp_strdup(service) : service_in(cgroup),
                                id ? usp_format("%.*s", USP_CONTAINER_ID_LENGTH, id) : NULL, NULL};
    USP_EACH (known, *origins) {
        if (!strcmp(known->service, origin.service) &&
            !strcmp(known->container ?: "", origin.container ?: "")) {
            free(origin.service);
            free(origin.container);
            return (size_t)(known - *origins);
        }
    }
    arrput(*origins, origin);
    return arrlenu(*origins) - 1;
}

struct usp_origin *usp_origins_of(const struct usp_profile *profile, const char *service)
{
    struct usp_origin *origins = NULL;
    USP_AUTO_FREE size_t *by_cgroup = usp_zalloc(arrlenu(profile->strings), sizeof *by_cgroup);
    USP_EACH (trace, profile->traces) {
        if (!trace->count)
            continue;
        size_t *number = &by_cgroup[trace->cgroup];
        *number = *number ?: 1 + origin_for(&origins, profile->strings[trace->cgroup], service);
        if (origins)
            arrput(origins[*number - 1].traces, (usp_id)(trace - profile->traces));
    }
    return origins;
}

void usp_origins_free(struct usp_origin *origins)
{
    USP_EACH (origin, origins) {
        free(origin->service);
        free(origin->container);
        arrfree(origin->traces);
    }
    arrfree(origins);
}

struct usp_series *usp_series_of(const struct usp_profile *profile,
                                 const struct usp_origin *origins)
{
    struct usp_series *all = NULL;
    struct usp_measure *measures = usp_measures_of(profile);
    USP_EACH (origin, origins) {
        USP_EACH (measure, measures) {
            struct usp_series series = {.origin = origin, .measure = *measure};
            USP_EACH (id, origin->traces) {
                const struct usp_trace *trace = &profile->traces[*id];
                if (trace->type != measure->id)
                    continue;
                arrput(series.traces, *id);
                series.count += trace->count;
                series.weight = usp_add_weights(series.weight, trace->weight);
            }
            if (series.count && measure->period)
                series.measure.period = series.weight / series.count;
            if (series.traces)
                arrput(all, series);
        }
    }
    arrfree(measures);
    return all;
}

void usp_series_free(struct usp_series *all)
{
    USP_EACH (series, all)
        arrfree(series->traces);
    arrfree(all);
}
