/* No pass follows DW_AT_sibling. Reading straight on is as fast, and damage cannot lead it back. */
#include "symbol/dwarf/outline.h"

#include "symbol/dwarf/ranges.h"

enum {
    MOST_NESTING = 1024 /* of scopes, and of inlined calls */
};

/* The scopes or calls that the pass is inside. */
struct nest {
    uint32_t count;
    struct {
        uint32_t index;
        uint32_t depth; /* of its children */
    } open[MOST_NESTING];
};

static uint32_t innermost(const struct nest *nest)
{
    return nest->count ? nest->open[nest->count - 1].index : USP_DWARF_NONE;
}

static void enter(struct nest *nest, size_t index, uint32_t depth)
{
    nest->open[nest->count].index = (uint32_t)index;
    nest->open[nest->count++].depth = depth;
}

static bool ends_innermost(const struct nest *nest, uint32_t depth)
{
    return nest->count && nest->open[nest->count - 1].depth == depth;
}

/* Its arrays are stb_ds's until it is complete. */
static void find_functions(struct usp_dwarf_unit *unit, struct usp_dwarf_outline *outline)
{
    struct usp_cursor cursor = usp_dwarf_cursor((struct usp_dwarf_place){unit, unit->root});
    struct nest nest;
    nest.count = 0;
    uint32_t last_function = 0;
    uint32_t depth = 0;
    do {
        uint32_t offset = (uint32_t)usp_cursor_offset(&cursor);
        const struct usp_dwarf_abbreviation *abbreviation = usp_dwarf_next(unit, &cursor);
        if (!abbreviation) {
            if (ends_innermost(&nest, depth--)) {
                struct usp_dwarf_scope *scope = &outline->scopes[nest.open[--nest.count].index];
                scope->end = offset;
                if (last_function <= scope->entry)
                    (void)arrpop(outline->scopes);
            }
            continue;
        }
        bool is_function = abbreviation->role == USP_DWARF_FUNCTION;
        if (is_function && abbreviation->has_addresses) {
            struct usp_dwarf_entry entry;
            usp_dwarf_read_values(unit, abbreviation, &cursor, &entry);
            if (!cursor.failed &&
                USP_TRY_RESERVE(outline->functions, arrlenu(outline->functions) + 1) &&
                usp_dwarf_add_ranges(unit, &entry, arrlenu(outline->functions), &outline->ranges))
                USP_TRY_PUT(outline->functions, (struct usp_dwarf_function){.entry = offset});
        } else {
            usp_dwarf_read_values(unit, abbreviation, &cursor, NULL);
        }
        last_function = is_function ? offset : last_function;
        depth += abbreviation->has_children;
        if (abbreviation->role >= USP_DWARF_FUNCTION && abbreviation->has_children &&
            nest.count < MOST_NESTING &&
            USP_TRY_PUT(outline->scopes,
                        (struct usp_dwarf_scope){offset, UINT32_MAX, innermost(&nest)}))
            enter(&nest, arrlenu(outline->scopes) - 1, depth);
    } while (depth && !cursor.failed);
}

const struct usp_dwarf_outline *usp_dwarf_outline(struct usp_dwarf_unit *unit)
{
    if (USP_LIKELY(unit->outline))
        return unit->outline;
    struct usp_arena *arena = &unit->file->dwarf->arena;
    struct usp_dwarf_outline found = {0};
    if (usp_dwarf_spend(unit->file->dwarf, unit->size))
        find_functions(unit, &found);
    struct usp_dwarf_outline kept = {
        .ranges = usp_range_map_settle(&found.ranges, arena),
        .functions = USP_DWARF_KEEP(unit->file->dwarf, found.functions),
        .scopes = USP_DWARF_KEEP(unit->file->dwarf, found.scopes),
        .scope_count = arrlenu(found.scopes),
    };
    arrfree(found.functions);
    arrfree(found.scopes);
    return unit->outline = usp_has_failed() ? NULL : usp_arena_copy(arena, &kept, sizeof kept);
}

static void find_calls(struct usp_dwarf_place function, struct usp_dwarf_call **calls,
                       struct usp_range_map *ranges)
{
    const struct usp_dwarf_unit *unit = function.unit;
    struct usp_cursor cursor = usp_dwarf_cursor(function);
    struct nest nest;
    nest.count = 0;
    uint32_t depth = 0;
    uint32_t foreign_depth = UINT32_MAX; /* of the children of a function inside this one */
    do {
        uint32_t offset = (uint32_t)usp_cursor_offset(&cursor);
        const struct usp_dwarf_abbreviation *abbreviation = usp_dwarf_next(unit, &cursor);
        if (!abbreviation) {
            nest.count -= ends_innermost(&nest, depth);
            foreign_depth = depth-- == foreign_depth ? UINT32_MAX : foreign_depth;
            continue;
        }
        bool is_own = depth < foreign_depth;
        depth += abbreviation->has_children;
        if (abbreviation->role != USP_DWARF_CALL || !is_own || nest.count == MOST_NESTING) {
            usp_dwarf_read_values(unit, abbreviation, &cursor, NULL);
            if (abbreviation->role == USP_DWARF_FUNCTION && abbreviation->has_children && is_own &&
                offset != function.offset)
                foreign_depth = depth;
            continue;
        }
        struct usp_dwarf_entry entry;
        usp_dwarf_read_values(unit, abbreviation, &cursor, &entry);
        size_t index = arrlenu(*calls);
        struct usp_dwarf_value origin = usp_dwarf_value(&entry, USP_AT_ORIGIN);
        struct usp_dwarf_call call = {
            .entry = origin.class == USP_DWARF_UNIT_REFERENCE ? (uint32_t)origin.number : offset,
            .caller = innermost(&nest),
            .file = (uint32_t)usp_dwarf_constant(&entry, USP_AT_CALL_FILE, UINT32_MAX),
            .line = (uint32_t)usp_dwarf_constant(&entry, USP_AT_CALL_LINE, 0),
        };
        if (cursor.failed || !USP_TRY_PUT(*calls, call))
            break;
        usp_dwarf_add_ranges(unit, &entry, index, ranges);
        if (abbreviation->has_children)
            enter(&nest, index, depth);
    } while (depth && !cursor.failed);
    usp_dwarf_spend(unit->file->dwarf, usp_cursor_offset(&cursor) - function.offset);
}

struct usp_dwarf_body *usp_dwarf_body(struct usp_dwarf_unit *unit,
                                      struct usp_dwarf_function *function)
{
    if (function->body)
        return function->body;
    struct usp_dwarf *dwarf = unit->file->dwarf;
    struct usp_dwarf_call *calls = NULL;
    struct usp_range_map ranges = {0};
    if (!dwarf->is_over_allowance)
        find_calls((struct usp_dwarf_place){unit, function->entry}, &calls, &ranges);
    size_t size = arrlenu(calls) * sizeof *calls;
    struct usp_dwarf_body *body = usp_arena_alloc(&dwarf->arena, sizeof *body + size);
    ranges = usp_range_map_settle(&ranges, &dwarf->arena);
    if (body) {
        *body = (struct usp_dwarf_body){.ranges = ranges};
        if (calls)
            memcpy(body->calls, calls, size);
    }
    arrfree(calls);
    return function->body = body;
}

struct usp_dwarf_function *usp_dwarf_function_at(const struct usp_dwarf_outline *outline,
                                                 uint64_t address)
{
    const struct usp_range_entry *entry = usp_range_map_find_first(&outline->ranges, address);
    return entry ? &outline->functions[entry->value] : NULL;
}

/* A callee comes after its caller, though its range may start before a piece of the caller's. */
uint32_t usp_dwarf_call_at(const struct usp_dwarf_body *body, uint64_t address)
{
    uint32_t last = USP_DWARF_NONE;
    USP_EACH_RANGE_AT (entry, &body->ranges, address)
        if (last == USP_DWARF_NONE || entry->value > last)
            last = entry->value;
    return last;
}

const struct usp_dwarf_scope *usp_dwarf_scope_of(const struct usp_dwarf_outline *outline,
                                                 uint32_t entry)
{
    size_t before =
        usp_count_up_to(outline->scopes, outline->scope_count, sizeof *outline->scopes, entry - 1);
    for (uint32_t at = (uint32_t)before - 1; at != USP_DWARF_NONE; at = outline->scopes[at].outer)
        if (entry < outline->scopes[at].end)
            return &outline->scopes[at];
    return NULL;
}
