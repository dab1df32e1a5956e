#include "cfi/info.h"

#include "base/alloc.h"
#include "cfi/ocaml_rows.h"
#include "cfi/swapcontext_rows.h"

/* The most exact first. */
static const struct usp_format *const formats[] = {
    &usp_format_eh_frame,       &usp_format_pclntab,       &usp_format_exidx_trampolines,
    &usp_format_debug_frame,    &usp_format_sframe,        &usp_format_exidx,
    &usp_format_compact_unwind, &usp_format_retpoline_plt, &usp_format_machine_code,
};

enum {
    DERIVED = USP_COUNT(formats) - 1
};

struct usp_unwind_info {
    struct usp_unwind_source source;
    /* Where .eh_frame is known to be wrong. */
    bool mends_ocaml;
    struct usp_swapcontext swapcontext;
    bool opened[USP_COUNT(formats)];
    void *states[USP_COUNT(formats)];
};

struct usp_unwind_info *usp_unwind_info_create(const struct usp_unwind_source *source)
{
    struct usp_unwind_info *info = USP_TRY_NEW(struct usp_unwind_info);
    if (!info)
        return NULL;
    info->source = *source;
    info->source.info = info;
    info->opened[DERIVED] = source->records_only;
    return info;
}

void usp_unwind_info_destroy(struct usp_unwind_info *info)
{
    for (size_t i = 0; info && i < USP_COUNT(formats); i++)
        if (info->states[i])
            formats[i]->close(info->states[i]);
    free(info);
}

size_t usp_unwind_info_memory(const struct usp_unwind_info *info)
{
    size_t size = sizeof *info;
    for (size_t i = 0; i < USP_COUNT(formats); i++)
        size += info->states[i] ? formats[i]->memory(info->states[i]) : 0;
    return size;
}

static void *state_of(struct usp_unwind_info *info, size_t format)
{
    if (info->opened[format] || usp_has_failed())
        return info->states[format];
    void *state = formats[format]->open(&info->source);
    if (formats[format] == &usp_format_eh_frame && state && !info->source.records_only) {
        info->mends_ocaml = usp_needs_ocaml_mending(info->source.object);
        info->swapcontext = usp_find_swapcontext(info->source.object);
    }
    info->opened[format] = !usp_has_failed();
    if (info->opened[format])
        info->states[format] = state;
    else if (state)
        formats[format]->close(state);
    return info->states[format];
}

/* Asks the first `count` formats. */
static bool find(struct usp_unwind_info *info, uint32_t count, uint64_t address,
                 struct usp_function *function)
{
    function->addresses = (struct usp_range){0, UINT64_MAX};
    for (uint32_t i = 0; i < count; i++) {
        struct usp_range gap = function->addresses;
        void *state = state_of(info, i);
        if (state && formats[i]->find(state, address, function)) {
            function->addresses = usp_range_within(function->addresses, gap);
            function->format = i;
            return true;
        }
    }
    return false;
}

bool usp_unwind_info_find(struct usp_unwind_info *info, uint64_t address,
                          struct usp_function *function)
{
    return find(info, USP_COUNT(formats), address, function);
}

bool usp_unwind_info_find_known(struct usp_unwind_info *info, uint64_t address,
                                struct usp_function *function)
{
    return find(info, DERIVED, address, function) ||
           (info->states[DERIVED] &&
            usp_machine_code_is_analysed(info->states[DERIVED], address, &function->addresses) &&
            usp_unwind_info_find(info, address, function));
}

bool usp_unwind_info_recorded(struct usp_unwind_info *info, uint64_t address,
                              struct usp_range *extent)
{
    struct usp_function function;
    bool found = find(info, DERIVED, address, &function);
    *extent = function.addresses;
    return found;
}

bool usp_unwind_info_records_entry(struct usp_unwind_info *info, uint64_t address)
{
    const struct usp_arch *arch = info->source.object->arch;
    struct usp_function function;
    struct usp_row row;
    if (!find(info, DERIVED, address, &function) || function.addresses.start != address ||
        !usp_unwind_info_row_at(info, &function, address, &row))
        return false;
    const struct usp_cfa_rule *cfa = &row.rules.cfa;
    return usp_cfa_is_from(cfa, arch->sp) && cfa->offset == usp_pushed_by_call(arch);
}

bool usp_unwind_info_derive(struct usp_unwind_info *info, uint64_t address,
                            struct usp_function *function)
{
    struct usp_range damaged = function->addresses;
    void *state = state_of(info, DERIVED);
    if (!state || !formats[DERIVED]->find(state, address, function))
        return false;
    function->addresses = usp_range_within(function->addresses, damaged);
    function->format = DERIVED;
    return true;
}

/* Appends what is derived for the code in the gaps between `functions`. */
static void add_derived(struct usp_unwind_info *info, struct usp_function **functions)
{
    struct usp_function *derived = NULL;
    USP_EACH (segment, info->source.object->segments) {
        uint64_t end = segment->addresses.start + (segment->executable ? segment->bytes.size : 0);
        for (uint64_t address = segment->addresses.start; address < end && !usp_has_failed();) {
            struct usp_function function;
            bool found = usp_unwind_info_find(info, address, &function);
            if (found && function.format == DERIVED)
                USP_TRY_PUT(derived, function);
            address = found ? function.addresses.end : address + 1;
        }
    }
    usp_functions_append(functions, derived);
    arrfree(derived);
    usp_functions_sort(*functions);
}

/* Adds the parts of `others` that lie in the gaps between `functions`. Both are sorted. */
static void fill_gaps(struct usp_function **functions, const struct usp_function *others)
{
    size_t count = arrlenu(*functions);
    size_t next = 0;
    USP_EACH (other, others) {
        for (uint64_t start = other->addresses.start; start < other->addresses.end;) {
            while (next < count && (*functions)[next].addresses.end <= start)
                next++;
            struct usp_range taken = {UINT64_MAX, UINT64_MAX};
            if (next < count)
                taken = (*functions)[next].addresses;
            struct usp_function part = *other;
            part.addresses =
                usp_range_within(other->addresses, (struct usp_range){start, taken.start});
            if (part.addresses.start < part.addresses.end && !USP_TRY_PUT(*functions, part))
                return;
            start = taken.end;
        }
    }
    usp_functions_sort(*functions);
}

struct usp_function *usp_unwind_info_list(struct usp_unwind_info *info, struct usp_damage *damage)
{
    struct usp_function *all = NULL;
    for (uint32_t i = 0; i < DERIVED; i++) {
        struct usp_function *functions = NULL;
        if (state_of(info, i))
            formats[i]->list(info->states[i], &functions, damage);
        USP_EACH (function, functions)
            function->format = i;
        if (!all) {
            all = functions;
        } else if (functions) {
            fill_gaps(&all, functions);
            arrfree(functions);
        }
    }
    if (!info->source.records_only)
        add_derived(info, &all);
    return all;
}

/* A function may be only a part of its record, where a better format covers the rest. */
struct clipper {
    struct usp_range addresses;
    usp_row_visitor *visit;
    void *context;
};

static bool visit_clipped(void *context, const struct usp_row *row)
{
    const struct clipper *clipper = context;
    struct usp_row clipped = *row;
    clipped.addresses = usp_range_within(row->addresses, clipper->addresses);
    return clipped.addresses.start >= clipped.addresses.end ||
           clipper->visit(clipper->context, &clipped);
}

bool usp_unwind_info_rows(struct usp_unwind_info *info, const struct usp_function *function,
                          usp_row_visitor *visit, void *context, struct usp_damage *damage)
{
    const struct usp_format *format = formats[function->format];
    struct clipper clipper = {function->addresses, visit, context};
    if (function->format > 0) {
        visit = visit_clipped;
        context = &clipper;
    }
    struct usp_ocaml_mender mender = {
        info->source.object, function->addresses.start, visit, context, 0, false};
    if (info->mends_ocaml && format == &usp_format_eh_frame) {
        visit = usp_mend_ocaml_row;
        context = &mender;
    }
    struct usp_swapcontext_splitter splitter = {info->source.object->arch, 0, visit, context};
    if (format == &usp_format_eh_frame)
        splitter.tail_start =
            usp_swapcontext_tail(info->source.object, info->swapcontext, function->addresses);
    if (splitter.tail_start) {
        visit = usp_split_swapcontext_row;
        context = &splitter;
    }
    const char *cause = format->rows(info->states[function->format], function, visit, context);
    if (cause && damage)
        usp_damage_note(damage, format->name, cause, function->record);
    return !cause;
}

struct row_search {
    uint64_t address;
    struct usp_row *row;
    bool found;
};

static bool keep_if_holding(void *context, const struct usp_row *row)
{
    struct row_search *search = context;
    search->found = usp_range_holds(row->addresses, search->address);
    if (search->found)
        *search->row = *row;
    return !search->found;
}

bool usp_unwind_info_row_at(struct usp_unwind_info *info, const struct usp_function *function,
                            uint64_t address, struct usp_row *row)
{
    struct row_search search = {address, row, false};
    return usp_unwind_info_rows(info, function, keep_if_holding, &search, NULL) && search.found;
}

const char *usp_function_format_name(const struct usp_function *function)
{
    return formats[function->format]->name;
}
