/* .ARM.exidx: a sorted index, each of whose entries holds until the next (EHABI, section 6). */
#include "cfi/exidx.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "cfi/format.h"

struct exidx {
    const struct usp_object *object;
    struct usp_function *functions; /* with an entry's address as the record */
};

/* The last entry reaches to the end of the code. */
static uint64_t end_of_code(const struct usp_object *object, uint64_t start)
{
    const struct usp_section *section = usp_object_code_section(object, start);
    if (section)
        return section->addresses.end;
    const struct usp_segment *segment = usp_object_segment(object, start);
    return segment && segment->executable ? segment->addresses.end : start;
}

static bool is_trampoline(const struct usp_object *object, uint64_t entry)
{
    struct usp_row row;
    return !usp_exidx_row(object, entry, &row) && row.signal_frame;
}

static struct exidx *read_index(const struct usp_object *object, bool only_trampolines)
{
    struct usp_range extent = object->exidx;
    if (extent.start >= extent.end)
        return NULL;
    struct exidx *index = USP_TRY_NEW(struct exidx);
    if (!index)
        return NULL;
    index->object = object;
    struct usp_cursor entries = usp_cursor_over(
        usp_object_fetch(object, usp_slice(usp_object_bytes_at(object, extent.start), 0,
                                           extent.end - extent.start)));
    while (usp_cursor_left(&entries) >= USP_EXIDX_ENTRY_SIZE) {
        uint64_t entry = extent.start + usp_cursor_offset(&entries);
        uint64_t start = usp_exidx_target(entry, usp_read_u32(&entries)) & ~UINT64_C(1);
        uint32_t word = usp_read_u32(&entries);
        if (word == USP_EXIDX_CANNOT_UNWIND ||
            (only_trampolines && (word >> 31 || !is_trampoline(object, entry))))
            continue;
        struct usp_cursor next = entries;
        uint64_t end =
            usp_exidx_target(entry + USP_EXIDX_ENTRY_SIZE, usp_read_u32(&next)) & ~UINT64_C(1);
        end = USP_MIN(next.failed ? UINT64_MAX : end, end_of_code(object, start));
        USP_TRY_PUT(index->functions, ((struct usp_function){{start, end}, entry, 0}));
    }
    usp_functions_sort(index->functions);
    return index;
}

static void *open_exidx(const struct usp_unwind_source *source)
{
    return read_index(source->object, false);
}

static void *open_trampolines(const struct usp_unwind_source *source)
{
    return read_index(source->object, true);
}

static void close_exidx(void *state)
{
    struct exidx *index = state;
    arrfree(index->functions);
    free(index);
}

static bool find_in_exidx(void *state, uint64_t address, struct usp_function *function)
{
    const struct exidx *index = state;
    return usp_functions_find(index->functions, address, function);
}

static void list_exidx(void *state, struct usp_function **functions, struct usp_damage *damage)
{
    const struct exidx *index = state;
    (void)damage;
    usp_functions_append(functions, index->functions);
}

static const char *exidx_rows(void *state, const struct usp_function *function,
                              usp_row_visitor *visit, void *context)
{
    const struct exidx *index = state;
    struct usp_row row;
    const char *damage = usp_exidx_row(index->object, function->record, &row);
    row.addresses = function->addresses;
    if (!damage && row.rules.cfa.kind != USP_CFA_UNDEFINED)
        visit(context, &row);
    return damage;
}

static size_t exidx_memory(const void *state)
{
    const struct exidx *index = state;
    return USP_ARRAY_MEMORY(index->functions);
}

const struct usp_format usp_format_exidx = {
    .name = ".ARM.exidx",
    .open = open_exidx,
    .close = close_exidx,
    .memory = exidx_memory,
    .find = find_in_exidx,
    .list = list_exidx,
    .rows = exidx_rows,
};

/* glibc describes its signal trampolines here, and in .debug_frame calls them ordinary. */
const struct usp_format usp_format_exidx_trampolines = {
    .name = ".ARM.exidx",
    .open = open_trampolines,
    .close = close_exidx,
    .memory = exidx_memory,
    .find = find_in_exidx,
    .list = list_exidx,
    .rows = exidx_rows,
};
