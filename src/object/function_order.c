/*
 * In hand-written code a symbol may span several FDEs, share one, or leave out padding. So a mere
 * difference proves nothing. These do: extents that cross, and sizes that turn up elsewhere.
 */
#include "object/function_order.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "object/symbols.h"

enum {
    MOST_SAMPLED = 512,
    MOST_LOOKED_UP = 32, /* without a GNU hash table, each reads all the dynamic symbols */
    LEAST_MOVED = 2,     /* no function can move alone */
    LEAST_CROSSING = 4,
    CROSSING_SHARE = 8,
    SIDE_SHARE = 4,
    /* Version 1, and the encodings that linkers use: pcrel|sdata4, udata4 and datarel|sdata4. */
    USUAL_INDEX = 0x3b031b01,
    INDEX_HEADER_SIZE = 12,
    ENTRY_SIZE = 8,
    FDE_START_OFFSET = 8,
    PROBE_COUNT = 16,
    MARK_BITS = 64 / PROBE_COUNT,
    LARGEST_MARK = (1 << MARK_BITS) - 1,
    MISFIT_SHARE = 4,
};

struct evidence {
    size_t compared_count;
    size_t crossing_count;
    size_t within_count; /* of the symbols that are a part of one FDE */
    /* Of the symbols that fit no FDE, and of the FDEs at their ends, as stb_ds arrays. */
    uint64_t *symbol_sizes;
    uint64_t *fde_sizes;
};

/* The sorted table of .eh_frame_hdr, or none. */
static struct usp_bytes index_of(const struct usp_object *object)
{
    uint64_t address = object->eh_frame_index;
    struct usp_cursor cursor =
        usp_cursor_over(usp_object_fetch_at(object, address, address ? INDEX_HEADER_SIZE : 0));
    if (usp_read_u32(&cursor) != USUAL_INDEX)
        return (struct usp_bytes){0};
    usp_skip(&cursor, sizeof(uint32_t));
    return usp_object_fetch_at(object, address + INDEX_HEADER_SIZE,
                               (uint64_t)usp_read_u32(&cursor) * ENTRY_SIZE);
}

static uint64_t read_relative(struct usp_cursor *cursor, uint64_t base)
{
    return base + (uint64_t)usp_read_signed(cursor, sizeof(int32_t));
}

/* The extent of the FDE that holds `address`. Nowhere, if there is none in the usual encoding. */
static struct usp_range fde_around(const struct usp_object *object, struct usp_bytes index,
                                   uint64_t address)
{
    uint64_t start = 0;
    uint64_t place = 0;
    for (size_t low = 0, high = index.size / ENTRY_SIZE; low < high;) {
        size_t middle = low + (high - low) / 2;
        struct usp_cursor entry = usp_cursor_at(index, middle * ENTRY_SIZE);
        uint64_t its_start = read_relative(&entry, object->eh_frame_index);
        if (its_start > address) {
            high = middle;
            continue;
        }
        start = its_start;
        place = read_relative(&entry, object->eh_frame_index) + FDE_START_OFFSET;
        low = middle + 1;
    }
    uint8_t fields[2 * sizeof(uint32_t)];
    struct usp_bytes stored = usp_slice(usp_object_bytes_at(object, place), 0, sizeof fields);
    if (!place || !stored.size || !usp_object_copy_out(object, stored, fields))
        return (struct usp_range){0};
    struct usp_cursor cursor = usp_cursor_over((struct usp_bytes){fields, sizeof fields});
    bool is_usual = read_relative(&cursor, place) == start;
    struct usp_range extent = {start, start + usp_read_u32(&cursor)};
    return is_usual && usp_range_holds(extent, address) ? extent : (struct usp_range){0};
}

static void compare(const struct usp_object *object, struct usp_bytes index,
                    struct usp_range symbol, struct evidence *evidence)
{
    struct usp_range first = fde_around(object, index, symbol.start);
    struct usp_range last =
        usp_range_holds(first, symbol.end - 1) ? first : fde_around(object, index, symbol.end - 1);
    if (!first.end && !last.end)
        return;
    evidence->compared_count++;
    if (first.start == symbol.start && last.end == symbol.end)
        return;
    evidence->crossing_count +=
        (first.end && first.start < symbol.start && first.end < symbol.end) ||
        (last.start > symbol.start && last.end > symbol.end);
    evidence->within_count += first.end >= symbol.end;
    USP_TRY_PUT(evidence->symbol_sizes, symbol.end - symbol.start);
    USP_TRY_PUT(evidence->fde_sizes, first.end - first.start);
    USP_TRY_PUT(evidence->fde_sizes, last.end - last.start);
}

static bool is_among(const uint64_t *sizes, size_t count, uint64_t size)
{
    for (size_t i = 0; i < count; i++)
        if (sizes[i] == size)
            return true;
    return false;
}

/*
 * Whether most of the symbols that fit no FDE would fit one in another's place. Then some are too
 * short for theirs and others too long. A macro in assembly errs always to one side.
 */
static bool have_changed_places(const struct evidence *evidence)
{
    const uint64_t *sizes = evidence->symbol_sizes;
    size_t fewer = USP_MIN(evidence->within_count, arrlenu(sizes) - evidence->within_count);
    if (fewer * SIDE_SHARE <= arrlenu(sizes))
        return false;
    size_t moved_count = 0;
    size_t size_count = 0;
    for (size_t i = 0; i < arrlenu(sizes); i++) {
        if (!is_among(evidence->fde_sizes, arrlenu(evidence->fde_sizes), sizes[i]))
            continue;
        moved_count++;
        size_count += !is_among(sizes, i, sizes[i]);
    }
    return size_count >= LEAST_MOVED && 2 * moved_count > arrlenu(sizes);
}

static bool fdes_disagree(const struct usp_object *object, const struct usp_object_symbol *sample)
{
    struct usp_bytes index = index_of(object);
    struct evidence evidence = {0};
    USP_EACH (symbol, sample)
        compare(object, index, (struct usp_range){symbol->address, symbol->address + symbol->size},
                &evidence);
    bool disagree = have_changed_places(&evidence) ||
                    (evidence.crossing_count >= LEAST_CROSSING &&
                     evidence.crossing_count * CROSSING_SHARE > evidence.compared_count);
    arrfree(evidence.symbol_sizes);
    arrfree(evidence.fde_sizes);
    return disagree;
}

static bool is_exported_elsewhere(const struct usp_object *object,
                                  const struct usp_object_symbol *symbol)
{
    struct usp_export exports[USP_MOST_EXPORTS];
    size_t count = usp_object_exports(object, symbol->name, exports);
    for (size_t i = 0; i < count; i++)
        if (exports[i].is_indirect || exports[i].address == (symbol->address | symbol->mode_bit))
            return false;
    return count && count < USP_MOST_EXPORTS;
}

static bool exports_disagree(const struct usp_object *object,
                             const struct usp_object_symbol *sample)
{
    size_t looked_up_count = 0;
    size_t moved_count = 0;
    USP_EACH (symbol, sample)
        if (symbol->name && looked_up_count++ < MOST_LOOKED_UP)
            moved_count += is_exported_elsewhere(object, symbol);
    return moved_count >= LEAST_MOVED;
}

bool usp_functions_are_reordered(const struct usp_object *object,
                                 const struct usp_object *debug_file)
{
    if (object->macho || !usp_object_has_code(object))
        return false;
    struct usp_object_symbol *sample = NULL;
    usp_object_sample_functions(debug_file, MOST_SAMPLED, &sample);
    bool are_reordered =
        sample && (fdes_disagree(object, sample) || exports_disagree(object, sample));
    arrfree(sample);
    return are_reordered;
}

static struct usp_range largest_code_section(const struct usp_object *object)
{
    struct usp_range largest = {0};
    USP_EACH (section, object->sections)
        if (section->executable &&
            section->addresses.end - section->addresses.start > largest.end - largest.start)
            largest = section->addresses;
    return largest;
}

static uint64_t probe_address(struct usp_range code, unsigned probe)
{
    uint64_t step = (code.end - code.start) / PROBE_COUNT;
    return code.start + probe * step + step / 2;
}

/* Never 0, which stands for a probe that met no function. */
static uint64_t mark_of(struct usp_range function)
{
    uint64_t hash = (function.start * USP_HASH_MULTIPLIER ^ function.end) * USP_HASH_MULTIPLIER;
    return (hash >> 32) % LARGEST_MARK + 1;
}

static uint64_t mark_in(uint64_t order, unsigned probe)
{
    return order >> probe * MARK_BITS & LARGEST_MARK;
}

uint64_t usp_function_order(const struct usp_object *object)
{
    struct usp_range code = largest_code_section(object);
    struct usp_bytes index = code.end ? index_of(object) : (struct usp_bytes){0};
    uint64_t order = 0;
    for (unsigned i = 0; i < PROBE_COUNT; i++) {
        struct usp_range fde = fde_around(object, index, probe_address(code, i));
        order |= fde.end ? mark_of(fde) << i * MARK_BITS : 0;
    }
    return order;
}

/* Prefers a symbol that has the mark, since symbols may nest. */
static struct usp_range symbol_around(const struct usp_object_symbol *symbols, uint64_t address,
                                      uint64_t mark)
{
    struct usp_range found = {0};
    USP_EACH (symbol, symbols) {
        struct usp_range extent = {symbol->address, symbol->address + symbol->size};
        if (usp_range_holds(extent, address) && (!found.end || mark_of(extent) == mark))
            found = extent;
    }
    return found;
}

/* A few symbols of hand-written code differ from their FDEs even in the right file. */
static bool symbols_fit(const struct usp_object *file, uint64_t order)
{
    struct usp_object_symbol *symbols = NULL;
    usp_object_symbols(file, &symbols);
    struct usp_range code = largest_code_section(file);
    struct usp_range previous = {0};
    unsigned compared_count = 0;
    unsigned misfit_count = 0;
    for (unsigned i = 0; i < PROBE_COUNT; i++) {
        uint64_t mark = mark_in(order, i);
        struct usp_range symbol = symbol_around(symbols, probe_address(code, i), mark);
        if (!mark || !symbol.end || symbol.end == previous.end)
            continue;
        previous = symbol;
        compared_count++;
        misfit_count += mark_of(symbol) != mark;
    }
    arrfree(symbols);
    return misfit_count < LEAST_MOVED || misfit_count * MISFIT_SHARE <= compared_count;
}

bool usp_function_order_fits(const struct usp_object *file, uint64_t order)
{
    if (!order)
        return true;
    if (!usp_object_has_code(file))
        return symbols_fit(file, order);
    uint64_t its = usp_function_order(file);
    for (unsigned i = 0; i < PROBE_COUNT; i++)
        if (mark_in(order, i) && mark_in(its, i) && mark_in(order, i) != mark_in(its, i))
            return false;
    return true;
}
