#include "symbol/dwarf/abbreviations.h"

#include "symbol/dwarf/constants.h"

enum {
    MOST_ATTRIBUTES = 256,
    /* A table does not say where it ends, so it is fetched as it is read. */
    LONGEST_ABBREVIATION = 8192,
};

static enum usp_dwarf_role role_of(uint64_t tag)
{
    switch (tag) {
    case DW_TAG_compile_unit:
    case DW_TAG_skeleton_unit:
        return USP_DWARF_CODE_UNIT;
    case DW_TAG_partial_unit:
        return USP_DWARF_PARTIAL_UNIT;
    case DW_TAG_inlined_subroutine:
        return USP_DWARF_CALL;
    case DW_TAG_subprogram:
        return USP_DWARF_FUNCTION;
    case DW_TAG_namespace:
        return USP_DWARF_NAMESPACE;
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_interface_type:
        return USP_DWARF_CLASS;
    case DW_TAG_enumeration_type:
    case DW_TAG_module:
        return USP_DWARF_OTHER_SCOPE;
    default:
        return USP_DWARF_OTHER;
    }
}

static enum usp_dwarf_attribute attribute_of(uint64_t name)
{
    static const uint8_t standard[] = {
        [DW_AT_name] = USP_AT_NAME,
        [DW_AT_linkage_name] = USP_AT_LINKAGE_NAME,
        [DW_AT_low_pc] = USP_AT_LOW_PC,
        [DW_AT_high_pc] = USP_AT_HIGH_PC,
        [DW_AT_ranges] = USP_AT_RANGES,
        [DW_AT_abstract_origin] = USP_AT_ORIGIN,
        [DW_AT_specification] = USP_AT_ORIGIN,
        [DW_AT_call_file] = USP_AT_CALL_FILE,
        [DW_AT_call_line] = USP_AT_CALL_LINE,
        [DW_AT_decl_file] = USP_AT_DECL_FILE,
        [DW_AT_decl_line] = USP_AT_DECL_LINE,
        [DW_AT_language] = USP_AT_LANGUAGE,
        [DW_AT_stmt_list] = USP_AT_STMT_LIST,
        [DW_AT_comp_dir] = USP_AT_COMP_DIR,
        [DW_AT_dwo_name] = USP_AT_DWO_NAME,
        [DW_AT_str_offsets_base] = USP_AT_STR_OFFSETS_BASE,
        [DW_AT_addr_base] = USP_AT_ADDR_BASE,
        [DW_AT_rnglists_base] = USP_AT_RNGLISTS_BASE,
    };
    switch (name) {
    case DW_AT_MIPS_linkage_name:
        return USP_AT_LINKAGE_NAME;
    case DW_AT_GNU_dwo_name:
        return USP_AT_DWO_NAME;
    case DW_AT_GNU_dwo_id:
        return USP_AT_DWO_ID;
    case DW_AT_GNU_addr_base:
        return USP_AT_ADDR_BASE;
    case DW_AT_GNU_ranges_base:
        return USP_AT_GNU_RANGES_BASE;
    default:
        return name < sizeof standard ? standard[name] : USP_AT_UNWANTED;
    }
}

/* Reads what follows the code. `steps` has room for two for each attribute, and one more. */
static bool compile(struct usp_cursor *cursor, struct usp_dwarf_format format,
                    struct usp_dwarf_abbreviation *abbreviation, union usp_dwarf_step *steps)
{
    abbreviation->role = role_of(usp_read_uleb(cursor));
    abbreviation->has_children = usp_read_u8(cursor);
    size_t count = 0;
    size_t size = 0;
    uint8_t skip = 0;
    for (unsigned i = 0; i < MOST_ATTRIBUTES && !cursor->failed; i++) {
        uint64_t name = usp_read_uleb(cursor);
        uint64_t form_number = usp_read_uleb(cursor);
        if (!name && !form_number) {
            if (skip)
                steps[count++] = (union usp_dwarf_step){.skip = skip};
            abbreviation->step_count = count;
            abbreviation->size = USP_MIN(size, USP_DWARF_SIZE_VARIES);
            return !cursor->failed;
        }
        struct usp_dwarf_form form = usp_dwarf_form(format, form_number);
        uint8_t attribute = abbreviation->role ? attribute_of(name) : USP_AT_UNWANTED;
        abbreviation->has_addresses |= attribute == USP_AT_LOW_PC || attribute == USP_AT_RANGES;
        bool is_fixed = form.encoding < USP_DWARF_ULEB;
        bool is_implicit = form.encoding == USP_DWARF_IMPLICIT;
        int64_t implicit_value = is_implicit ? usp_read_sleb(cursor) : 0;
        size += is_fixed ? form.encoding : is_implicit ? 0 : USP_DWARF_SIZE_VARIES;
        if (!attribute && (is_implicit || (is_fixed && skip + form.encoding <= UINT8_MAX))) {
            skip += is_fixed ? form.encoding : 0;
            continue;
        }
        steps[count++] = (union usp_dwarf_step){.skip = skip, .attribute = attribute, .form = form};
        skip = 0;
        if (is_implicit)
            steps[count++].implicit_value = (uint32_t)implicit_value;
    }
    return false;
}

static struct usp_dwarf_abbreviations *read_table(struct usp_dwarf_file *file, uint64_t offset,
                                                  struct usp_dwarf_format format)
{
    struct usp_dwarf *dwarf = file->dwarf;
    struct usp_dwarf_abbreviation *list = NULL;
    for (;;) {
        struct usp_cursor cursor =
            usp_cursor_over(usp_dwarf_fetch(file, USP_DEBUG_ABBREV, offset, LONGEST_ABBREVIATION));
        struct usp_dwarf_abbreviation abbreviation = {.code = usp_read_uleb(&cursor)};
        union usp_dwarf_step steps[2 * MOST_ATTRIBUTES + 1];
        if (!abbreviation.code || !compile(&cursor, format, &abbreviation, steps) ||
            !usp_dwarf_spend(dwarf, usp_cursor_offset(&cursor)))
            break;
        abbreviation.steps =
            usp_arena_copy(&dwarf->arena, steps, abbreviation.step_count * sizeof *steps);
        if (!abbreviation.steps || !USP_TRY_PUT(list, abbreviation))
            break;
        offset += usp_cursor_offset(&cursor);
    }
    size_t size = arrlenu(list) * sizeof *list;
    struct usp_dwarf_abbreviations *table =
        list && USP_SORT_BY_START(list) ? usp_arena_alloc(&dwarf->arena, sizeof *table + size)
                                        : NULL;
    if (table) {
        table->count = arrlenu(list);
        memcpy(table->list, list, size);
    }
    arrfree(list);
    return table;
}

const struct usp_dwarf_abbreviations *usp_dwarf_abbreviations(struct usp_dwarf_file *file,
                                                              uint64_t offset,
                                                              struct usp_dwarf_format format)
{
    /* The steps hold sizes, so units of different formats cannot share them. */
    uint64_t key = offset << 3 | (format.version == 2) << 2 | (format.address_size == 8) << 1 |
                   (format.offset_size == 8);
    const uint64_t *known = usp_map_find(&file->abbreviations, key);
    if (known)
        return (const struct usp_dwarf_abbreviations *)(uintptr_t)*known;
    struct usp_dwarf_abbreviations *table = read_table(file, offset, format);
    return usp_map_put(&file->abbreviations, key, (uintptr_t)table) ? table : NULL;
}
