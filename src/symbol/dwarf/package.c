#include "symbol/dwarf/package.h"

#include "base/cursor.h"
#include "symbol/dwarf/constants.h"

enum {
    MOST_COLUMNS = 16,
    MOST_PROBES = 1024, /* a table is at most two thirds full */
};

struct index {
    uint16_t version; /* 2 is GNU's, for DWARF 4 */
    uint32_t column_count;
    uint32_t slot_count;
    struct usp_bytes ids;     /* for each slot */
    struct usp_bytes rows;    /* for each slot; they count from 1 */
    struct usp_bytes offsets; /* row 0 names the section of each column */
    struct usp_bytes sizes;   /* it has no row 0 */
};

static bool read_index(struct usp_dwarf_file *package, struct index *index)
{
    struct usp_cursor cursor =
        usp_cursor_over(usp_dwarf_fetch(package, USP_DEBUG_CU_INDEX, 0, UINT64_MAX));
    index->version = (uint16_t)usp_read_u32(&cursor);
    index->column_count = usp_read_u32(&cursor);
    uint64_t unit_count = usp_read_u32(&cursor);
    index->slot_count = usp_read_u32(&cursor);
    size_t row_size = index->column_count * sizeof(uint32_t);
    index->ids = usp_read_array(&cursor, index->slot_count, sizeof(uint64_t));
    index->rows = usp_read_array(&cursor, index->slot_count, sizeof(uint32_t));
    index->offsets = usp_read_array(&cursor, unit_count + 1, row_size);
    index->sizes = usp_read_array(&cursor, unit_count, row_size);
    return !cursor.failed && (index->version == 2 || index->version == 5) &&
           index->column_count <= MOST_COLUMNS;
}

static uint32_t word_at(struct usp_bytes words, uint64_t index)
{
    return (uint32_t)usp_unsigned_at(words, index * sizeof(uint32_t), sizeof(uint32_t));
}

/* Returns 0 if there is none. */
static uint32_t row_of(const struct index *index, uint64_t id)
{
    uint32_t mask = index->slot_count - 1;
    uint32_t slot = id & mask;
    for (unsigned i = 0; i < MOST_PROBES; i++, slot = (slot + ((id >> 32) | 1)) & mask) {
        uint32_t row = word_at(index->rows, slot);
        if (!row || usp_u64_at(index->ids, slot * sizeof id) == id)
            return row;
    }
    return 0;
}

static enum usp_dwarf_section_id section_of(const struct index *index, uint32_t column)
{
    switch (word_at(index->offsets, column)) {
    case DW_SECT_INFO:
        return USP_DEBUG_INFO;
    case DW_SECT_ABBREV:
        return USP_DEBUG_ABBREV;
    case DW_SECT_STR_OFFSETS:
        return USP_DEBUG_STR_OFFSETS;
    case DW_SECT_RNGLISTS:
        return index->version == 5 ? USP_DEBUG_RNGLISTS : USP_DEBUG_SECTION_COUNT;
    default:
        return USP_DEBUG_SECTION_COUNT;
    }
}

struct usp_dwarf_file *usp_dwarf_package_find(struct usp_dwarf_file *package, uint64_t id)
{
    struct index index;
    uint64_t row = read_index(package, &index) ? row_of(&index, id) : 0;
    struct usp_dwarf_file *file = row ? usp_dwarf_file_add_part(package) : NULL;
    if (!file)
        return NULL;
    file->sections[USP_DEBUG_STR].bytes = usp_dwarf_section(package, USP_DEBUG_STR);
    for (uint32_t column = 0; column < index.column_count; column++) {
        enum usp_dwarf_section_id section = section_of(&index, column);
        if (section != USP_DEBUG_SECTION_COUNT)
            file->sections[section].bytes =
                usp_slice(usp_dwarf_section(package, section),
                          word_at(index.offsets, row * index.column_count + column),
                          word_at(index.sizes, (row - 1) * index.column_count + column));
    }
    return file;
}
