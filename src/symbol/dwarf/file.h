/* The DWARF sections of one object: a program, its debug file, a supplement, a .dwo or a .dwp. */
#pragma once

#include "base/arena.h"
#include "base/map.h"
#include "object/object.h"
#include "symbol/range_map.h"

/* All that names and lines need. Locations and macros, often half of the bytes, are left alone. */
enum usp_dwarf_section_id {
    USP_DEBUG_INFO,
    USP_DEBUG_ABBREV,
    USP_DEBUG_LINE,
    USP_DEBUG_STR,
    USP_DEBUG_LINE_STR,
    USP_DEBUG_STR_OFFSETS,
    USP_DEBUG_ADDR,
    USP_DEBUG_RANGES,
    USP_DEBUG_RNGLISTS,
    USP_DEBUG_ARANGES,
    USP_DEBUG_CU_INDEX,
    USP_DEBUG_SECTION_COUNT
};

/* What all the files that describe one program share. A zeroed one is ready. */
struct usp_dwarf {
    struct usp_arena arena;       /* everything that is learnt from them */
    struct usp_range_map code;    /* where the program has instructions */
    struct usp_dwarf_file *files; /* a list */
    /* Any number of entries can point to one table, so work is paid for out of the files' sizes. */
    uint64_t allowance;
    bool is_over_allowance;
};

struct usp_dwarf_section {
    const struct usp_section *unread; /* a compressed one, until it is first needed */
    struct usp_bytes bytes;
    bool is_expanded; /* into a mapping that it owns */
};

struct usp_dwarf_file {
    struct usp_dwarf *dwarf;
    struct usp_dwarf_file *next;
    const struct usp_object *object;
    struct usp_object *owned_object;
    struct usp_dwarf_section sections[USP_DEBUG_SECTION_COUNT];
    struct usp_dwarf_file *supplement; /* what dwz moved out of several files to be shared */

    struct usp_map abbreviations; /* tables, by their offset and format */
    struct usp_map units;         /* by their offset */
    uint64_t *unit_starts;        /* stb_ds array, as far as it has been needed */
};

/*
 * Adds the file of an object that outlives `dwarf`; with `is_split`, that of its .dwo sections.
 * Returns NULL if memory ran out.
 */
struct usp_dwarf_file *usp_dwarf_file_add(struct usp_dwarf *dwarf, const struct usp_object *object,
                                          bool is_split);
/* The same, but it takes over the object, even when it fails. NULL gives NULL. */
struct usp_dwarf_file *usp_dwarf_file_adopt(struct usp_dwarf *dwarf, struct usp_object *object,
                                            bool is_split);
/* Adds a file without sections, whose caller gives it parts of those of `whole`. */
struct usp_dwarf_file *usp_dwarf_file_add_part(struct usp_dwarf_file *whole);
/* Closes the file that was added last, if it proves to be the wrong one. */
void usp_dwarf_file_drop_last(struct usp_dwarf *dwarf);
void usp_dwarf_deinit(struct usp_dwarf *dwarf);
size_t usp_dwarf_memory(const struct usp_dwarf *dwarf);

/* Where the whole section is, or none. Its parts must be fetched. */
struct usp_bytes usp_dwarf_section(struct usp_dwarf_file *file, enum usp_dwarf_section_id id);
/* As many of the `most` bytes at `offset` as there are, ready to be read. */
struct usp_bytes usp_dwarf_fetch(struct usp_dwarf_file *file, enum usp_dwarf_section_id id,
                                 uint64_t offset, uint64_t most);
/* The size of the table at `offset`, which starts with its length; 0 if it is not all there. */
uint64_t usp_dwarf_table_size(struct usp_dwarf_file *file, enum usp_dwarf_section_id id,
                              uint64_t offset);
/* NULL if there is none. `file` may be NULL. */
const char *usp_dwarf_string_at(struct usp_dwarf_file *file, enum usp_dwarf_section_id id,
                                uint64_t offset);

/* A plain copy of the items of an stb_ds array, to be kept. NULL stays NULL. */
#define USP_DWARF_KEEP(dwarf, array)                                                               \
    ((array) ? usp_arena_copy(&(dwarf)->arena, array, arrlenu(array) * sizeof *(array)) : NULL)

/* Pays for reading so many bytes, and returns whether that could be afforded. */
bool usp_dwarf_spend(struct usp_dwarf *dwarf, uint64_t size);

/* Linkers leave the functions that they discard at address 0, or at the highest. */
static inline bool usp_dwarf_is_live(const struct usp_dwarf *dwarf, struct usp_range range)
{
    return range.start && range.start < range.end && usp_range_map_find(&dwarf->code, range.start);
}
