#include "profile/chunk.h"

static void put_number(uint8_t **out, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        arrput(*out, (uint8_t)(number | 0x80));
    arrput(*out, (uint8_t)number);
}

static void put_numbers(uint8_t **out, const uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        put_number(out, numbers[i]);
}

#define PUT(out, ...)                                                                              \
    put_numbers(out, (uint64_t[]){__VA_ARGS__}, USP_COUNT(((uint64_t[]){__VA_ARGS__})))

static void put_locations(uint8_t **out, const struct usp_profile *profile)
{
    bool is_wide = profile->runtime_location_set.used;
    PUT(out, USP_CHUNK_LOCATIONS, arrlenu(profile->locations), is_wide ? 10 : 6);
    uint64_t next_line = 0;
    USP_EACH (location, profile->locations) {
        uint64_t first_line = location->line_count ? location->first_line : next_line;
        PUT(out, location->module, location->kind, location->address,
            location->address - location->function_start, first_line - next_line,
            location->line_count);
        const struct usp_traits *traits = &location->traits;
        if (is_wide)
            PUT(out, traits->execution, traits->tier, traits->is_approximate, traits->is_boundary);
        next_line = first_line + location->line_count;
    }
}

static void put_places(uint8_t **out, const struct usp_profile *profile)
{
    PUT(out, USP_CHUNK_MODULES, arrlenu(profile->modules), 4);
    USP_EACH (module, profile->modules)
        PUT(out, module->path, module->build_id, module->problem, module->instance);

    PUT(out, USP_CHUNK_LINES, arrlenu(profile->lines), 3);
    USP_EACH (line, profile->lines)
        PUT(out, line->function, line->file, line->line);

    put_locations(out, profile);

    PUT(out, USP_CHUNK_FRAMES, arrlenu(profile->frames), 3);
    USP_EACH (frame, profile->frames)
        PUT(out, frame->location, frame->address - profile->locations[frame->location].address,
            frame->via);
}

static void put_traces(uint8_t **out, const struct usp_profile *profile)
{
    /* Most sources leave the last columns 0, which is what a reader takes missing ones for. */
    bool is_wide = false;
    USP_EACH (trace, profile->traces)
        is_wide |= trace->cgroup_id || trace->cgroup || trace->unwound_in;
    PUT(out, USP_CHUNK_TRACES, arrlenu(profile->traces), is_wide ? 9 : 6);
    USP_EACH (trace, profile->traces) {
        PUT(out, (uint32_t)trace->pid, (uint32_t)trace->tid, trace->comm, trace->event,
            trace->stack, trace->end);
        if (is_wide)
            PUT(out, trace->cgroup_id, trace->cgroup, trace->unwound_in);
    }
}

static void put_samples(uint8_t **out, const struct usp_profile *profile)
{
    PUT(out, USP_CHUNK_NODES, USP_MAX(arrlenu(profile->nodes), 1) - 1, 2);
    for (size_t i = 1; i < arrlenu(profile->nodes); i++)
        PUT(out, i - profile->nodes[i].caller, profile->nodes[i].frame);

    put_traces(out, profile);

    PUT(out, USP_CHUNK_SAMPLES, arrlenu(profile->samples), 3);
    uint64_t time_ns = 0;
    USP_EACH (sample, profile->samples) {
        PUT(out, sample->time_ns - time_ns, sample->trace, sample->period);
        time_ns = sample->time_ns;
    }
}

/* A string that nothing refers to is left empty: it may be a title that has been replaced. */
static void put_strings(uint8_t **out, const struct usp_profile *profile)
{
    USP_AUTO_FREE bool *used = usp_zalloc(arrlenu(profile->strings), sizeof *used);
    used[profile->title] = used[profile->host] = used[profile->unsampled_cause] = true;
    USP_EACH (module, profile->modules)
        used[module->path] = used[module->build_id] = used[module->problem] = true;
    USP_EACH (line, profile->lines)
        used[line->function] = used[line->file] = true;
    USP_EACH (frame, profile->frames)
        used[frame->via] = true;
    USP_EACH (trace, profile->traces)
        used[trace->comm] = used[trace->event] = used[trace->end] = used[trace->cgroup] = true;
    USP_EACH (note, profile->notes)
        used[*note] = true;
    PUT(out, USP_CHUNK_STRINGS, arrlenu(profile->strings), 0);
    for (size_t i = 0; i < arrlenu(profile->strings); i++) {
        const char *string = used[i] ? profile->strings[i] : "";
        size_t size = strlen(string) + 1;
        memcpy(arraddnptr(*out, size), string, size);
    }
}

uint8_t *usp_chunk_encode(const struct usp_profile *profile)
{
    uint8_t *out = NULL;
    put_strings(&out, profile);
    put_places(&out, profile);
    put_samples(&out, profile);
    PUT(&out, USP_CHUNK_FACTS, 1, 10, profile->title, profile->lost_count, profile->host,
        profile->epoch_ns, profile->cpu_ns, profile->sampled_cpu_ns, profile->unsampled_cause,
        profile->throttle_count, profile->filtered_count, true /* the title is no command line */);
    PUT(&out, USP_CHUNK_NOTES, arrlenu(profile->notes), 1);
    USP_EACH (note, profile->notes)
        PUT(&out, *note);
    return out;
}
