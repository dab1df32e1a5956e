/* Three levels, each built at its first hit: units, a unit's functions, a function's calls. */
#include "symbol/dwarf_index.h"

#include "base/alloc.h"
#include "base/intern.h"
#include "symbol/dwarf_file.h"
#include "symbol/dwarf_lines.h"
#include "symbol/dwarf_names.h"
#include "symbol/range_map.h"

#include <dwarf.h>

enum {
    MOST_DEPTH = 1024,
    MOST_RANGES = 1 << 20
};

/* One range of an inlined call. A function's are in preorder: a call's come before its callees'. */
struct call {
    struct usp_range range;
    unsigned depth; /* in the tree of entries */
    Dwarf_Die die;
};

struct function {
    Dwarf_Die die;
    bool indexed;
    struct call *calls;
};

struct unit {
    struct function *functions;
    struct usp_range_map function_map;
    struct usp_dwarf_lines lines;
    /* Linkers move the functions they discard to address 0. This is where the longest ends. */
    uint64_t discarded_end;
};

struct unit_slot {
    Dwarf_Off offset;  /* of the unit's entry */
    struct unit *unit; /* once hit */
};

struct usp_dwarf_index {
    struct usp_dwarf_file *file;
    struct usp_range_map code;
    struct unit_slot *units;
    struct usp_intern_set unit_set;
    struct usp_range_map unit_map;
    bool all_units_mapped;
    struct usp_dwarf_names names;
};

/* Runs over the address ranges of an entry. */
struct ranges {
    Dwarf_Die *die;
    ptrdiff_t offset;
    Dwarf_Addr base;
    unsigned count;
    struct usp_range range;
};

static bool next_range(struct ranges *ranges)
{
    ranges->offset = dwarf_ranges(ranges->die, ranges->offset, &ranges->base, &ranges->range.start,
                                  &ranges->range.end);
    return ranges->offset > 0 && ranges->count++ < MOST_RANGES;
}

/* Runs over the entries below one, in preorder, entering only those that the caller asks for. */
struct walk {
    Dwarf_Die path[MOST_DEPTH];
    unsigned depth;
};

static Dwarf_Die *walk_start(struct walk *walk, Dwarf_Die *root)
{
    walk->depth = 0;
    return dwarf_child(root, &walk->path[0]) ? NULL : &walk->path[0];
}

static Dwarf_Die *walk_next(struct walk *walk, bool enter)
{
    Dwarf_Die *die = &walk->path[walk->depth];
    uintptr_t position = (uintptr_t)die->addr;
    if (enter && walk->depth + 1 < MOST_DEPTH && !dwarf_child(die, die + 1))
        return &walk->path[++walk->depth];
    /* Damaged sibling links could lead back to entries that have been seen, exponentially often. */
    while (dwarf_siblingof(die, die) || (uintptr_t)die->addr <= position) {
        if (!walk->depth)
            return NULL;
        die = &walk->path[--walk->depth];
    }
    return die;
}

static bool is_live(const struct usp_dwarf_index *index, struct usp_range range)
{
    return range.start && range.start < range.end && usp_range_map_find(&index->code, range.start);
}

static void map_unit(struct usp_dwarf_index *index, Dwarf_Off offset, struct usp_range range)
{
    struct unit_slot slot = {.offset = offset};
    if (is_live(index, range))
        usp_range_map_add(&index->unit_map, range,
                          USP_INTERN(&index->unit_set, index->units, slot, sizeof slot.offset));
}

/* Only a short cut: clang writes no .debug_aranges, so it may list some of the units or none. */
static void map_listed_units(struct usp_dwarf_index *index)
{
    Dwarf_Aranges *list;
    size_t count;
    if (dwarf_getaranges(index->file->dwarf, &list, &count))
        return;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Addr start;
        Dwarf_Word size;
        Dwarf_Off offset;
        if (!dwarf_getarangeinfo(dwarf_onearange(list, i), &start, &size, &offset))
            map_unit(index, offset, (struct usp_range){start, start + size});
    }
    usp_range_map_finish(&index->unit_map);
}

static void map_all_units(struct usp_dwarf_index *index)
{
    Dwarf_CU *handle = NULL;
    Dwarf_Die die;
    uint8_t type;
    while (!dwarf_get_units(index->file->dwarf, handle, &handle, NULL, &type, &die, NULL)) {
        if (type != DW_UT_compile && type != DW_UT_skeleton)
            continue;
        for (struct ranges ranges = {.die = &die}; next_range(&ranges);)
            map_unit(index, dwarf_dieoffset(&die), ranges.range);
    }
    usp_range_map_finish(&index->unit_map);
    index->all_units_mapped = true;
}

static void add_function(const struct usp_dwarf_index *index, struct unit *unit, Dwarf_Die *die)
{
    bool has_code = false;
    for (struct ranges ranges = {.die = die}; next_range(&ranges);) {
        if (is_live(index, ranges.range)) {
            usp_range_map_add(&unit->function_map, ranges.range, arrlenu(unit->functions));
            has_code = true;
        } else if (!ranges.range.start) {
            unit->discarded_end = USP_MAX(unit->discarded_end, ranges.range.end);
        }
    }
    if (has_code)
        arrput(unit->functions, ((struct function){.die = *die}));
}

/* Functions hold functions too: lambdas, the methods of local classes, nested procedures. */
static bool may_hold_functions(int tag)
{
    return tag == DW_TAG_namespace || tag == DW_TAG_module || tag == DW_TAG_class_type ||
           tag == DW_TAG_structure_type || tag == DW_TAG_union_type ||
           tag == DW_TAG_enumeration_type || tag == DW_TAG_subprogram ||
           tag == DW_TAG_lexical_block;
}

static struct unit *read_unit(const struct usp_dwarf_index *index, Dwarf_Die *unit_die)
{
    struct unit *unit = USP_NEW(struct unit);
    usp_dwarf_lines_init(&unit->lines, unit_die);
    Dwarf_Die root = usp_dwarf_full_unit(index->file, unit_die);
    struct walk walk;
    for (Dwarf_Die *die = walk_start(&walk, &root); die;) {
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_subprogram &&
            (dwarf_hasattr(die, DW_AT_low_pc) || dwarf_hasattr(die, DW_AT_ranges)))
            add_function(index, unit, die);
        die = walk_next(&walk, may_hold_functions(tag));
    }
    usp_range_map_finish(&unit->function_map);
    return unit;
}

static struct unit *find_unit(struct usp_dwarf_index *index, uint64_t address)
{
    const struct usp_range_entry *entry = usp_range_map_find(&index->unit_map, address);
    if (!entry && !index->all_units_mapped) {
        map_all_units(index);
        entry = usp_range_map_find(&index->unit_map, address);
    }
    if (!entry)
        return NULL;
    struct unit_slot *slot = &index->units[entry->value];
    Dwarf_Die die;
    if (!slot->unit && dwarf_offdie(index->file->dwarf, slot->offset, &die))
        slot->unit = read_unit(index, &die);
    return slot->unit;
}

static void add_call(struct function *function, Dwarf_Die *die, unsigned depth)
{
    for (struct ranges ranges = {.die = die}; next_range(&ranges);)
        if (ranges.range.start < ranges.range.end && arrlenu(function->calls) < MOST_RANGES)
            arrput(function->calls, ((struct call){ranges.range, depth, *die}));
}

static void index_calls(struct function *function)
{
    struct walk walk;
    for (Dwarf_Die *die = walk_start(&walk, &function->die); die;) {
        int tag = dwarf_tag(die);
        if (tag == DW_TAG_inlined_subroutine)
            add_call(function, die, walk.depth);
        die = walk_next(&walk, tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block ||
                                   tag == DW_TAG_try_block || tag == DW_TAG_catch_block);
    }
    function->indexed = true;
}

/* The inlined calls at `address`, outermost first. Past the limit, the innermost are left out. */
static size_t find_calls(struct function *function, uint64_t address,
                         Dwarf_Die *calls[USP_MAX_INLINED - 1])
{
    if (!function->indexed)
        index_calls(function);
    size_t count = 0;
    unsigned least_depth = 0;
    USP_EACH (call, function->calls) {
        if (!usp_range_holds(call->range, address) || call->depth < least_depth)
            continue;
        calls[count++] = &call->die;
        least_depth = call->depth + 1;
        if (count == USP_MAX_INLINED - 1)
            break;
    }
    return count;
}

size_t usp_dwarf_index_find(struct usp_dwarf_index *index, uint64_t address, const char *name,
                            struct usp_symbol symbols[USP_MAX_INLINED])
{
    struct unit *unit = find_unit(index, address);
    if (!unit)
        return 0;
    const struct usp_range_entry *entry = usp_range_map_find(&unit->function_map, address);
    struct function *function = entry ? &unit->functions[entry->value] : NULL;

    struct usp_symbol *symbol = symbols;
    *symbol = (struct usp_symbol){0};
    /* libdw merges the rows of discarded functions with those of live ones at the same address. */
    if (address > unit->discarded_end)
        usp_dwarf_lines_locate(&unit->lines, address, symbol);
    Dwarf_Die *calls[USP_MAX_INLINED - 1];
    for (size_t left = function ? find_calls(function, address, calls) : 0; left--;) {
        symbol->function = usp_dwarf_function_name(&index->names, calls[left]);
        *++symbol = (struct usp_symbol){0};
        usp_dwarf_lines_locate_call(&unit->lines, calls[left], symbol);
    }
    symbol->function =
        name || !function ? name : usp_dwarf_function_name(&index->names, &function->die);
    return symbol > symbols || symbol->function || symbol->file ? symbol + 1 - symbols : 0;
}

bool usp_dwarf_index_checksum(struct usp_dwarf_index *index, uint64_t address, const char *path,
                              struct usp_md5 *md5)
{
    struct unit *unit = find_unit(index, address);
    return unit && usp_dwarf_lines_checksum(&unit->lines, path, md5);
}

struct usp_dwarf_index *usp_dwarf_index_create(const struct usp_object *object, const char *root,
                                               struct usp_downloads *downloads)
{
    struct usp_dwarf_file *file = usp_dwarf_file_open(object, root, downloads);
    if (!file)
        return NULL;
    struct usp_dwarf_index *index = USP_NEW(struct usp_dwarf_index);
    index->file = file;
    USP_EACH (section, object->sections)
        if (section->executable)
            usp_range_map_add(&index->code, section->addresses, 0);
    usp_range_map_finish(&index->code);
    map_listed_units(index);
    return index;
}

static void destroy_unit(struct unit *unit)
{
    if (!unit)
        return;
    USP_EACH (function, unit->functions)
        arrfree(function->calls);
    arrfree(unit->functions);
    usp_range_map_deinit(&unit->function_map);
    usp_dwarf_lines_deinit(&unit->lines);
    free(unit);
}

void usp_dwarf_index_destroy(struct usp_dwarf_index *index)
{
    if (!index)
        return;
    USP_EACH (slot, index->units)
        destroy_unit(slot->unit);
    usp_intern_deinit(&index->unit_set);
    arrfree(index->units);
    usp_range_map_deinit(&index->unit_map);
    usp_range_map_deinit(&index->code);
    usp_dwarf_names_deinit(&index->names);
    usp_dwarf_file_destroy(index->file);
    free(index);
}
