#include "export/annotate/tally.h"

struct call {
    uint32_t address_index;
    usp_id callee;
};

struct counter {
    struct usp_profile *profile;
    struct usp_function_tally result;
    struct usp_intern_set line_set, address_set;
    struct usp_sums approximate;
    struct {
        struct call key;
        uint64_t value;
    } * calls;
};

static void add(struct usp_sums *tally, const struct usp_trace *trace, bool is_self)
{
    if (is_self)
        tally->self_weight = usp_add_weights(tally->self_weight, trace->weight);
    if (tally->last_trace == trace)
        return;
    tally->last_trace = trace;
    tally->weight = usp_add_weights(tally->weight, trace->weight);
    tally->count += trace->count;
}

static usp_id location_of(const struct usp_profile *profile, usp_id node)
{
    return profile->frames[profile->nodes[node].frame].location;
}

struct usp_sums *usp_tally_functions(const struct usp_profile *profile,
                                     const struct usp_functions *functions)
{
    struct usp_sums *tallies = usp_zalloc(arrlenu(functions->all), sizeof *tallies);
    USP_EACH (trace, profile->traces)
        for (usp_id node = trace->count ? trace->stack : 0; node;
             node = profile->nodes[node].caller)
            USP_EACH (site, functions->sites[location_of(profile, node)])
                add(&tallies[site->function], trace, false);
    return tallies;
}

/*
 * Whether a frame below one of `kind` takes the sample from it. A script and its interpreter are
 * two accounts of the same work, so neither counts as the other's callee.
 */
static bool is_callee(const struct usp_profile *profile, const struct usp_frame_kind *kind,
                      const struct usp_location *location)
{
    if (location->kind == USP_KIND_NATIVE)
        return !usp_is_interpreter_file(kind,
                                        profile->strings[profile->modules[location->module].path]);
    return kind->is_off_stack || !profile->kinds[location->kind]->is_off_stack;
}

static void count_line(struct counter *counter, const struct usp_trace *trace, usp_id id,
                       uint32_t depth, bool is_self)
{
    const struct usp_location *location = &counter->profile->locations[id];
    struct usp_line_tally row = {.location = id, .depth = depth};
    if (depth < location->line_count && location->traits.execution != USP_EXECUTION_STUB) {
        const struct usp_line *line = &counter->profile->lines[location->first_line + depth];
        row.file = line->file;
        row.line = line->line;
    }
    size_t index = USP_INTERN(&counter->line_set, counter->result.lines, row,
                              offsetof(struct usp_line_tally, location));
    add(&counter->result.lines[index].tally, trace, is_self);
    add(&counter->result.whole, trace, is_self);
    if (location->traits.is_approximate)
        add(&counter->approximate, trace, false);
}

static void count_address(struct counter *counter, const struct usp_trace *trace, usp_id id,
                          bool is_inlined, const struct usp_location *callee)
{
    struct usp_address_tally key = {.address = counter->profile->locations[id].address,
                                    .location = id,
                                    .is_inlined = is_inlined};
    uint32_t index =
        USP_INTERN(&counter->address_set, counter->result.addresses, key, sizeof key.address);
    struct usp_address_tally *row = &counter->result.addresses[index];
    if (callee && callee->kind != USP_KIND_KERNEL && row->tally.last_trace != trace) {
        struct call call = {
            index, usp_name_at(counter->profile, callee, USP_MAX(callee->line_count, 1) - 1)};
        uint64_t weight = usp_add_weights(hmget(counter->calls, call), trace->weight);
        hmput(counter->calls, call, weight);
        if (weight > row->callee_weight) {
            row->callee = call.callee;
            row->callee_weight = weight;
        }
    }
    add(&row->tally, trace, !callee);
}

static void count_trace(struct counter *counter, const struct usp_functions *functions,
                        uint32_t index, const struct usp_trace *trace)
{
    const struct usp_profile *profile = counter->profile;
    const struct usp_frame_kind *kind = profile->kinds[functions->all[index].kind];
    const struct usp_location *callee = NULL;
    for (usp_id node = trace->stack; node; node = profile->nodes[node].caller) {
        usp_id id = location_of(profile, node);
        const struct usp_location *location = &profile->locations[id];
        /* A function may be inlined in itself, and the outermost copy then has the instruction. */
        const struct usp_function_site *outermost = NULL;
        USP_EACH (site, functions->sites[id]) {
            if (site->function != index)
                continue;
            count_line(counter, trace, id, site->depth, !callee && !site->depth);
            outermost = site;
        }
        if (outermost && location->kind == USP_KIND_NATIVE)
            count_address(counter, trace, id, outermost->depth + 1 < location->line_count, callee);
        if (is_callee(profile, kind, location))
            callee = location;
    }
}

static int by_line(const void *left, const void *right)
{
    const struct usp_line_tally *a = left;
    const struct usp_line_tally *b = right;
    return USP_ORDER(a->file, b->file) ?: USP_ORDER(a->line, b->line);
}

static int by_address(const void *left, const void *right)
{
    const struct usp_address_tally *a = left;
    const struct usp_address_tally *b = right;
    return USP_ORDER(a->address, b->address);
}

struct usp_function_tally usp_tally_function(struct usp_profile *profile,
                                             const struct usp_functions *functions, uint32_t index)
{
    struct counter counter = {.profile = profile};
    USP_EACH (trace, profile->traces)
        if (trace->count)
            count_trace(&counter, functions, index, trace);
    counter.result.approximate_weight = counter.approximate.weight;
    USP_SORT(counter.result.lines, by_line);
    USP_SORT(counter.result.addresses, by_address);
    usp_intern_deinit(&counter.line_set);
    usp_intern_deinit(&counter.address_set);
    hmfree(counter.calls);
    return counter.result;
}

void usp_function_tally_deinit(struct usp_function_tally *tally)
{
    arrfree(tally->lines);
    arrfree(tally->addresses);
}
