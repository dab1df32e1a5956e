/* The last resort among the formats: the instructions, in the gaps that the others leave. */
#include "base/alloc.h"
#include "base/cursor.h"
#include "base/search.h"
#include "cfi/code/derive.h"
#include "cfi/info.h"
#include "object/macho.h"
#include "object/symbols.h"

#include <elf.h>

enum {
    /* A function's cold part lies far from the rest, so a gap is best analysed whole. */
    LARGEST_WHOLE = 8 << 20,
    /* A larger one is taken a window at a time, with a margin for the functions on its edges. */
    WINDOW_SIZE = 1 << 20,
    MARGIN = 64 << 10,
    LONGEST_PADDING = 64,
};

struct window {
    struct usp_range addresses;
    struct usp_derivation derivation;
};

struct machine_code {
    const struct usp_object *object;
    struct usp_unwind_info *info;
    uint64_t *entries; /* sorted */
    uint64_t root;
    struct window *windows; /* sorted */
    size_t derived_size;
};

/* Only a program, or the loader, is ever started. */
static uint64_t root_of(const struct usp_object *object)
{
    uint64_t value;
    bool is_library = usp_object_dynamic(object, DT_NEEDED, &value) &&
                      !usp_object_dynamic(object, DT_DEBUG, &value);
    return is_library ? 0 : object->entry;
}

static void *open_machine_code(const struct usp_unwind_source *source)
{
    struct machine_code *code = USP_TRY_NEW(struct machine_code);
    if (!code)
        return NULL;
    code->object = source->object;
    code->info = source->info;
    code->root = root_of(source->object);
    struct usp_object_symbol *symbols = NULL;
    usp_object_symbols(source->object, &symbols);
    /* The cold part of a function has a local symbol, but runs in that function's frame. */
    USP_EACH (symbol, symbols)
        if (symbol->is_function && (symbol->binding != STB_LOCAL || !strstr(symbol->name, ".cold")))
            USP_TRY_PUT(code->entries, symbol->address | symbol->mode_bit);
    arrfree(symbols);
    USP_EACH (start, source->object->macho ? source->object->macho->function_starts : NULL)
        USP_TRY_PUT(code->entries, *start);
    USP_SORT_BY_START(code->entries);
    return code;
}

static void close_machine_code(void *state)
{
    struct machine_code *code = state;
    USP_EACH (window, code->windows)
        usp_derivation_deinit(&window->derivation);
    arrfree(code->windows);
    arrfree(code->entries);
    free(code);
}

/* The code around `address`: its section, or without those its segment. */
static struct usp_range code_around(const struct usp_object *object, uint64_t address)
{
    const struct usp_segment *segment = usp_object_segment(object, address);
    if (!segment || !segment->executable)
        return (struct usp_range){0};
    struct usp_range stored = {segment->addresses.start,
                               segment->addresses.start + segment->bytes.size};
    const struct usp_section *section = usp_object_code_section(object, address);
    if (section)
        return usp_range_within(section->addresses, stored);
    return object->macho ? (struct usp_range){0} : stored; /* __TEXT holds headers and data too */
}

/* The next gap that way, if only a few small functions with records lie before it. */
static bool next_gap(const struct machine_code *code, struct usp_range bounds,
                     struct usp_range from, bool upwards, struct usp_range *gap)
{
    enum {
        MOST_HOPS = 8,
        LARGEST_ISLAND = 512
    };
    *gap = from;
    for (unsigned hop = 0; hop < MOST_HOPS; hop++) {
        uint64_t address = upwards ? gap->end : gap->start - 1;
        uint64_t distance = upwards ? address - from.end : from.start - address;
        if (!usp_range_holds(bounds, address) || distance > LARGEST_ISLAND)
            return false;
        bool is_recorded = usp_unwind_info_recorded(code->info, address, gap);
        *gap = usp_range_within(*gap, bounds);
        if (!is_recorded && gap->end - gap->start > LONGEST_PADDING)
            return true;
    }
    return false;
}

/* _start has CFI where nothing else does, and parts main and the cold code from the rest. */
static struct usp_range with_neighbours(const struct machine_code *code, struct usp_range gap,
                                        struct usp_range bounds)
{
    struct usp_range next;
    if (gap.end - gap.start <= LONGEST_PADDING ||
        usp_unwind_info_recorded(code->info, gap.start, &next))
        return gap;
    while (next_gap(code, bounds, gap, true, &next) && next.end - gap.start <= LARGEST_WHOLE)
        gap.end = next.end;
    while (next_gap(code, bounds, gap, false, &next) && gap.end - next.start <= LARGEST_WHOLE)
        gap.start = next.start;
    return gap;
}

static struct window analyse(const struct machine_code *code, struct usp_range gap,
                             uint64_t address)
{
    struct window window = {.addresses = gap};
    struct usp_range read = gap;
    if (gap.end - gap.start > LARGEST_WHOLE) {
        uint64_t start = address - (address - gap.start) % WINDOW_SIZE;
        window.addresses = (struct usp_range){start, start + USP_MIN(gap.end - start, WINDOW_SIZE)};
        read.start = start - USP_MIN(start - gap.start, MARGIN);
        read.end = window.addresses.end + USP_MIN(gap.end - window.addresses.end, MARGIN);
    }
    read.start = usp_without_mode(code->object->arch, read.start);
    size_t count = arrlenu(code->entries);
    size_t first =
        read.start ? usp_count_up_to(code->entries, count, sizeof(uint64_t), read.start - 1) : 0;
    struct usp_code input = {
        .arch = code->object->arch,
        .address = read.start,
        .bytes =
            usp_object_fetch(code->object, usp_slice(usp_object_bytes_at(code->object, read.start),
                                                     0, read.end - read.start)),
        .entries = count ? code->entries + first : NULL,
        .entry_count = usp_count_up_to(code->entries, count, sizeof(uint64_t), read.end) - first,
        .starts_function = usp_unwind_info_records_entry(code->info, read.start),
        .root = code->root,
    };
    usp_derivation_init(&window.derivation, &input);
    return window;
}

bool usp_machine_code_is_analysed(const void *state, uint64_t address, struct usp_range *gap)
{
    const struct machine_code *code = state;
    size_t count = arrlenu(code->windows);
    size_t next = usp_count_up_to(code->windows, count, sizeof *code->windows, address);
    if (next < count)
        gap->end = USP_MIN(gap->end, code->windows[next].addresses.start);
    return next && address < code->windows[next - 1].addresses.end;
}

static bool find_in_machine_code(void *state, uint64_t address, struct usp_function *function)
{
    struct machine_code *code = state;
    size_t count = arrlenu(code->windows);
    size_t next = usp_count_up_to(code->windows, count, sizeof *code->windows, address);
    if (next == 0 || address >= code->windows[next - 1].addresses.end) {
        struct usp_range free_space = {next ? code->windows[next - 1].addresses.end : 0,
                                       next < count ? code->windows[next].addresses.start
                                                    : UINT64_MAX};
        struct usp_range bounds = code_around(code->object, address);
        struct usp_range gap = usp_range_within(function->addresses, bounds);
        if (!usp_range_holds(gap, address) || usp_has_failed())
            return false;
        struct window window = analyse(code, with_neighbours(code, gap, bounds), address);
        window.addresses = usp_range_within(window.addresses, free_space);
        if (usp_has_failed() || !USP_TRY_PUT(code->windows, window)) {
            usp_derivation_deinit(&window.derivation);
            return false;
        }
        memmove(&code->windows[next + 1], &code->windows[next], (count - next) * sizeof window);
        code->windows[next++] = window;
        code->derived_size += usp_derivation_memory(&window.derivation);
    }
    const struct window *window = &code->windows[next - 1];
    const uint64_t *starts = window->derivation.function_starts;
    size_t after = usp_count_up_to(starts, arrlenu(starts), sizeof *starts, address);
    struct usp_range addresses = {after ? starts[after - 1] : 0,
                                  after < arrlenu(starts) ? starts[after] : UINT64_MAX};
    function->addresses = usp_range_within(addresses, window->addresses);
    function->record = function->addresses.start;
    return true;
}

static const char *machine_code_rows(void *state, const struct usp_function *function,
                                     usp_row_visitor *visit, void *context)
{
    const struct machine_code *code = state;
    const struct window *window = USP_FLOOR(code->windows, function->addresses.start);
    if (window)
        usp_derivation_rows(&window->derivation, function->addresses, visit, context);
    return NULL;
}

static size_t machine_code_memory(const void *state)
{
    const struct machine_code *code = state;
    return USP_ARRAY_MEMORY(code->entries) + USP_ARRAY_MEMORY(code->windows) + code->derived_size;
}

const struct usp_format usp_format_machine_code = {
    .name = "code-analysis",
    .open = open_machine_code,
    .close = close_machine_code,
    .memory = machine_code_memory,
    .find = find_in_machine_code,
    .rows = machine_code_rows,
};
