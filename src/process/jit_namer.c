#include "process/jit_namer.h"

#include "symbol/perf_map.h"

enum {
    MOST_IDLE_PROFILES = 64, /* about a minute of recording */
    MOST_UNNAMED = 1 << 18,  /* for each process */
};

/* A location that has no name yet. Its address is a sufficient key within one process. */
struct unnamed {
    uint64_t key; /* its address */
    struct usp_module *module;
    uint32_t instance;
};

struct usp_jit_process {
    int32_t key;
    struct usp_perf_map *map;
    uint64_t last_used;      /* a value of `profile_number` */
    struct unnamed *unnamed; /* stb_ds map */
};

static void forget_process(struct usp_jit_namer *namer, struct usp_jit_process *process)
{
    int32_t pid = process->key;
    usp_perf_map_destroy(process->map);
    hmfree(process->unnamed);
    (void)hmdel(namer->processes, pid);
}

void usp_jit_namer_deinit(struct usp_jit_namer *namer)
{
    while (hmlenu(namer->processes))
        forget_process(namer, &namer->processes[0]);
    hmfree(namer->processes);
}

void usp_jit_namer_forget(struct usp_jit_namer *namer, const struct usp_module *module)
{
    for (struct usp_jit_process *process = namer->processes;
         process && process < namer->processes + hmlenu(namer->processes); process++) {
        for (size_t i = hmlenu(process->unnamed); i-- > 0;) {
            struct unnamed place = process->unnamed[i];
            if (place.module == module)
                (void)hmdel(process->unnamed, place.key);
        }
    }
}

static bool update(struct usp_perf_map *map, struct usp_profile *profile)
{
    bool has_grown = usp_perf_map_update(map);
    if (usp_perf_map_problem(map))
        usp_profile_note(profile, usp_perf_map_problem(map));
    return has_grown;
}

static void add_newly_named(struct usp_jit_process *process, struct usp_raw_profile *raw)
{
    for (size_t i = hmlenu(process->unnamed); i-- > 0;) {
        struct unnamed place = process->unnamed[i];
        if (usp_perf_map_find(process->map, place.key)) {
            struct usp_location location = {.address = place.key, .function_start = place.key};
            location.module = usp_raw_profile_add_module(
                raw, (struct usp_raw_module){place.module, process->key}, place.instance);
            usp_profile_location(raw->profile, location);
            (void)hmdel(process->unnamed, place.key);
        }
    }
}

void usp_jit_namer_begin_profile(struct usp_jit_namer *namer, struct usp_raw_profile *raw)
{
    namer->profile_number++;
    for (size_t i = hmlenu(namer->processes); i-- > 0;) {
        struct usp_jit_process *process = &namer->processes[i];
        if (update(process->map, raw->profile))
            add_newly_named(process, raw);
        else if (!usp_perf_map_may_grow(process->map) &&
                 namer->profile_number - process->last_used > MOST_IDLE_PROFILES)
            forget_process(namer, process);
    }
}

/* The result is valid until the next call. */
static struct usp_jit_process *process_for(struct usp_jit_namer *namer, struct usp_profile *profile,
                                           int32_t pid)
{
    if (hmgeti(namer->processes, pid) < 0) {
        struct usp_jit_process new = {.key = pid, .map = usp_perf_map_create(namer->root, pid)};
        update(new.map, profile);
        hmputs(namer->processes, new);
    }
    struct usp_jit_process *process = hmgetp(namer->processes, pid);
    process->last_used = namer->profile_number;
    return process;
}

const char *usp_jit_namer_name(struct usp_jit_namer *namer, struct usp_raw_profile *raw,
                               const struct usp_location *location)
{
    struct usp_profile *profile = raw->profile;
    struct usp_raw_module source = usp_raw_profile_module(raw, location->module);
    if (!source.module || source.runner <= 0)
        return NULL;
    int32_t mapper = source.module->identity.pid;
    struct usp_jit_process *runner = process_for(namer, profile, source.runner);
    const char *name = usp_perf_map_find(runner->map, location->address);
    /*
     * A forked child's map lists only what the child compiled, so try the process that mapped the
     * code.
     */
    if (!name && mapper > 0 && mapper != source.runner) {
        name = usp_perf_map_find(process_for(namer, profile, mapper)->map, location->address);
        runner = process_for(namer, profile, source.runner);
    }
    if (!name && hmlenu(runner->unnamed) < MOST_UNNAMED) {
        struct unnamed place = {location->address, source.module,
                                profile->modules[location->module].instance};
        hmputs(runner->unnamed, place);
    }
    return name;
}
