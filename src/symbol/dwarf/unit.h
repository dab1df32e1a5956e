/* A unit is what one run of a compiler describes: a header and a tree of entries, in preorder. */
#pragma once

#include "symbol/dwarf/abbreviations.h"
#include "symbol/language.h"

struct usp_dwarf_unit {
    struct usp_dwarf_file *file;
    uint64_t offset; /* in .debug_info */
    uint32_t size;
    uint32_t root; /* where its first entry is. Entries' offsets count from the unit's. */
    struct usp_dwarf_format format;
    const struct usp_dwarf_abbreviations *abbreviations;
    bool has_code; /* it is neither a partial unit nor one for a type */
    uint8_t language;

    uint64_t base_address;
    uint64_t string_offsets_base;
    uint64_t addresses_base;
    uint64_t range_lists_base;

    /* A skeleton leaves its entries to a split unit in another file, and keeps the addresses. */
    uint64_t split_id;
    struct usp_dwarf_unit *skeleton; /* of a split unit; else the unit itself */

    /* Each is read at its first use. */
    struct usp_bytes bytes;
    struct usp_dwarf_unit *full; /* see split.h */
    struct usp_dwarf_outline *outline;
    struct usp_dwarf_lines *lines;
};

struct usp_dwarf_entry {
    const struct usp_dwarf_abbreviation *abbreviation;
    uint8_t classes[USP_AT_COUNT];
    uint64_t numbers[USP_AT_COUNT]; /* only of those that have a class */
};

/* Where an entry is. Nowhere, if `unit` is NULL. */
struct usp_dwarf_place {
    struct usp_dwarf_unit *unit;
    uint32_t offset;
};

/* The unit that starts there, or NULL if it is damaged. Only its root is read. */
struct usp_dwarf_unit *usp_dwarf_unit_at(struct usp_dwarf_file *file, uint64_t offset);
/* Where the file's unit of that index starts. Returns false past the last. */
bool usp_dwarf_unit_start(struct usp_dwarf_file *file, size_t index, uint64_t *offset);

bool usp_dwarf_read_root(struct usp_dwarf_unit *unit, struct usp_dwarf_entry *entry);
bool usp_dwarf_read_entry(struct usp_dwarf_place place, struct usp_dwarf_entry *entry);

static inline struct usp_dwarf_value usp_dwarf_value(const struct usp_dwarf_entry *entry,
                                                     enum usp_dwarf_attribute attribute)
{
    uint8_t class = entry->classes[attribute];
    return (struct usp_dwarf_value){class, class ? entry->numbers[attribute] : 0};
}

static inline uint64_t usp_dwarf_constant(const struct usp_dwarf_entry *entry,
                                          enum usp_dwarf_attribute attribute, uint64_t otherwise)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.uninitialized.UndefReturn): a class has its number */
    return entry->classes[attribute] == USP_DWARF_CONSTANT ? entry->numbers[attribute] : otherwise;
}

/* These give NULL, 0 and nowhere for a value of another class. */
const char *usp_dwarf_string(const struct usp_dwarf_unit *unit, struct usp_dwarf_value value);
uint64_t usp_dwarf_address(const struct usp_dwarf_unit *unit, struct usp_dwarf_value value);
struct usp_dwarf_place usp_dwarf_follow(struct usp_dwarf_unit *unit, struct usp_dwarf_value value);

/* For a walk over entries: starts at one, and may run to the end of its unit. */
struct usp_cursor usp_dwarf_cursor(struct usp_dwarf_place place);

/* Reads an entry's code. Gives NULL at the end of a list of children, or if the cursor fails. */
USP_INLINE const struct usp_dwarf_abbreviation *usp_dwarf_next(const struct usp_dwarf_unit *unit,
                                                               struct usp_cursor *cursor)
{
    uint64_t code = usp_read_uleb(cursor);
    if (!code)
        return NULL;
    const struct usp_dwarf_abbreviation *found = usp_dwarf_abbreviation(unit->abbreviations, code);
    if (USP_UNLIKELY(!found))
        usp_cursor_fail(cursor);
    return found;
}

/* Reads the values that follow the code, or with `entry` NULL passes over them. */
USP_INLINE void usp_dwarf_read_values(const struct usp_dwarf_unit *unit,
                                      const struct usp_dwarf_abbreviation *abbreviation,
                                      struct usp_cursor *cursor, struct usp_dwarf_entry *entry)
{
    if (entry) {
        entry->abbreviation = abbreviation;
        memset(entry->classes, 0, sizeof entry->classes);
    } else if (abbreviation->size != USP_DWARF_SIZE_VARIES) {
        usp_skip(cursor, abbreviation->size);
        return;
    }
    const union usp_dwarf_step *end = abbreviation->steps + abbreviation->step_count;
    for (const union usp_dwarf_step *step = abbreviation->steps; step < end; step++) {
        uint8_t attribute = step->attribute;
        struct usp_dwarf_form form = step->form;
        usp_skip(cursor, step->skip);
        if (USP_UNLIKELY(form.encoding == USP_DWARF_INDIRECT))
            form = usp_dwarf_form(unit->format, usp_read_uleb(cursor));
        uint64_t number = step->form.encoding == USP_DWARF_IMPLICIT
                              ? (++step)->implicit_value
                              : usp_dwarf_read(cursor, form.encoding);
        if (entry) {
            entry->classes[attribute] = form.class;
            entry->numbers[attribute] = number;
        }
    }
}
