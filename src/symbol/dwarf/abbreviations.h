/*
 * An abbreviation says which attributes an entry has, and in which forms (DWARF 5, section 7.5.3).
 * Here it is compiled to the fewest steps that read the wanted attributes and pass over the rest.
 */
#pragma once

#include "base/search.h"
#include "symbol/dwarf/file.h"
#include "symbol/dwarf/forms.h"

/* The attributes that are read. */
enum usp_dwarf_attribute {
    USP_AT_UNWANTED,
    USP_AT_NAME,
    USP_AT_LINKAGE_NAME,
    USP_AT_LOW_PC,
    USP_AT_HIGH_PC,
    USP_AT_RANGES,
    USP_AT_ORIGIN, /* DW_AT_abstract_origin or DW_AT_specification */
    USP_AT_CALL_FILE,
    USP_AT_CALL_LINE,
    USP_AT_DECL_FILE,
    USP_AT_DECL_LINE,
    USP_AT_LANGUAGE,
    USP_AT_STMT_LIST,
    USP_AT_COMP_DIR,
    USP_AT_DWO_NAME,
    USP_AT_DWO_ID,
    USP_AT_STR_OFFSETS_BASE,
    USP_AT_ADDR_BASE,
    USP_AT_RNGLISTS_BASE,
    USP_AT_GNU_RANGES_BASE,
    USP_AT_COUNT
};

/* What an entry is to naming. */
enum usp_dwarf_role {
    USP_DWARF_OTHER,
    USP_DWARF_PARTIAL_UNIT,
    USP_DWARF_CODE_UNIT,
    USP_DWARF_CALL, /* an inlined one */
    /* These qualify the names inside them. */
    USP_DWARF_FUNCTION,
    USP_DWARF_NAMESPACE,
    USP_DWARF_CLASS,
    USP_DWARF_OTHER_SCOPE,
};

/* Passes over `skip` bytes, and reads one value. An implicit one is stored as the next step. */
union usp_dwarf_step {
    struct {
        uint8_t skip;
        uint8_t attribute;
        struct usp_dwarf_form form;
    };
    uint32_t implicit_value;
};

enum {
    USP_DWARF_SIZE_VARIES = UINT16_MAX
};

struct usp_dwarf_abbreviation {
    uint64_t code;
    const union usp_dwarf_step *steps;
    uint16_t step_count;
    uint16_t size; /* of the values */
    uint8_t role;
    bool has_children;
    bool has_addresses;
};

struct usp_dwarf_abbreviations {
    size_t count;
    struct usp_dwarf_abbreviation list[]; /* by code */
};

/* As much of the table as is sound, or NULL. */
const struct usp_dwarf_abbreviations *usp_dwarf_abbreviations(struct usp_dwarf_file *file,
                                                              uint64_t offset,
                                                              struct usp_dwarf_format format);

/* NULL if there is none. */
USP_INLINE const struct usp_dwarf_abbreviation *
usp_dwarf_abbreviation(const struct usp_dwarf_abbreviations *table, uint64_t code)
{
    /* Compilers count from 1. */
    size_t index = code - 1;
    if (USP_UNLIKELY(index >= table->count || table->list[index].code != code))
        index = usp_count_up_to(table->list, table->count, sizeof *table->list, code) - 1;
    return index < table->count && table->list[index].code == code ? &table->list[index] : NULL;
}
