/*
 * __unwind_info: an index of pages, whose entries each hold until the next. One that defers to an
 * FDE needs nothing here, as all of __eh_frame is read and speaks first.
 */
#include "cfi/compact_unwind.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/search.h"
#include "cfi/allowance.h"
#include "cfi/code/refine.h"
#include "cfi/format.h"
#include "object/macho.h"

enum {
    VERSION = 1,
    REGULAR_PAGE = 2,
    COMPRESSED_PAGE = 3,
    OFFSET_BITS = 24, /* of a compressed entry; the rest pick its encoding */
};

struct entry {
    uint64_t start;
    uint32_t encoding;
    uint32_t record; /* its offset in the section */
};

struct index_entry {
    uint32_t start, page, exception_tables;
};

struct compact {
    const struct usp_object *object;
    bool analyses;
    struct usp_bytes section;
    struct usp_bytes common_encodings;
    struct entry *entries; /* stb_ds arrays, sorted */
    struct usp_function *functions;
    struct usp_damage damage;
    struct usp_allowance allowance;
};

/* Reads an offset and a count, each of `field_size` bytes, and gives that array. */
static struct usp_bytes read_array(struct usp_cursor *header, size_t field_size,
                                   struct usp_bytes within, size_t item_size)
{
    struct usp_cursor items = usp_cursor_at(within, usp_read_unsigned(header, field_size));
    struct usp_bytes array =
        usp_read_array(&items, usp_read_unsigned(header, field_size), item_size);
    if (items.failed)
        usp_cursor_fail(header);
    return array;
}

static bool read_compressed(const struct compact *compact, struct usp_bytes own_encodings,
                            struct usp_cursor *entries, struct entry *entry)
{
    uint32_t word = usp_read_u32(entries);
    uint64_t at = (word >> OFFSET_BITS) * sizeof word;
    size_t common_size = compact->common_encodings.size;
    struct usp_cursor encoding = at < common_size ? usp_cursor_at(compact->common_encodings, at)
                                                  : usp_cursor_at(own_encodings, at - common_size);
    entry->start += word % USP_BIT(OFFSET_BITS);
    entry->encoding = usp_read_u32(&encoding);
    return !encoding.failed;
}

static const char *read_page(struct compact *compact, const struct index_entry *index)
{
    struct usp_bytes section = compact->section;
    struct usp_bytes page = usp_bytes_from(section, index->page);
    struct usp_cursor header = usp_cursor_over(page);
    uint32_t kind = usp_read_u32(&header);
    bool is_regular = kind == REGULAR_PAGE;
    struct usp_bytes array =
        read_array(&header, sizeof(uint16_t), page, (1 + is_regular) * sizeof kind);
    struct usp_bytes own_encodings = is_regular
                                         ? (struct usp_bytes){0}
                                         : read_array(&header, sizeof(uint16_t), page, sizeof kind);
    if (header.failed || (!is_regular && kind != COMPRESSED_PAGE))
        return header.failed ? "a page lies outside the section" : "a page is of an unknown kind";
    for (struct usp_cursor entries = usp_cursor_over(array); usp_cursor_left(&entries);) {
        struct entry entry = {compact->object->macho->header_address, 0,
                              (uint32_t)(entries.next - section.data)};
        entry.start += is_regular ? usp_read_u32(&entries) : index->start;
        if (is_regular)
            entry.encoding = usp_read_u32(&entries);
        else if (!read_compressed(compact, own_encodings, &entries, &entry))
            usp_damage_note(&compact->damage, usp_format_compact_unwind.name,
                            "an entry's encoding is not listed", entry.record);
        if (arrlenu(compact->entries) > section.size / sizeof kind)
            return "pages overlap";
        USP_TRY_PUT(compact->entries, entry);
    }
    return NULL;
}

static void read_section(struct compact *compact)
{
    const char *name = usp_format_compact_unwind.name;
    struct usp_cursor header = usp_cursor_over(compact->section);
    uint32_t version = usp_read_u32(&header);
    compact->common_encodings =
        read_array(&header, sizeof version, compact->section, sizeof version);
    usp_skip(&header, 2 * sizeof version); /* the personality routines */
    struct usp_cursor indexes = usp_cursor_over(
        read_array(&header, sizeof version, compact->section, sizeof(struct index_entry)));
    if (header.failed || version != VERSION)
        return usp_damage_note(
            &compact->damage, name,
            header.failed ? "its header points outside it" : "its version is unknown", 0);
    while (usp_cursor_left(&indexes)) {
        struct index_entry index;
        usp_read_into(&indexes, sizeof index, &index);
        /* This ends the entry before, whatever becomes of the page. The last has none. */
        USP_TRY_PUT(
            compact->entries,
            ((struct entry){.start = compact->object->macho->header_address + index.start}));
        const char *damage = index.page ? read_page(compact, &index) : NULL;
        if (damage)
            usp_damage_note(&compact->damage, name, damage, index.page);
    }
    USP_SORT_BY_START(compact->entries);
}

static struct usp_range code_at(const struct usp_object *object, struct usp_range addresses)
{
    const struct usp_section *section = usp_object_code_section(object, addresses.start);
    return section ? usp_range_within(addresses, section->addresses) : (struct usp_range){0};
}

/* A linker makes one entry of neighbours that have the same encoding. */
static void list_functions(struct compact *compact)
{
    const uint64_t *starts = compact->object->macho->function_starts;
    for (size_t i = 0; i + 1 < arrlenu(compact->entries); i++) {
        const struct entry *entry = &compact->entries[i];
        if (!usp_compact_has_frame(compact->object->arch, entry->encoding))
            continue;
        struct usp_range rest =
            code_at(compact->object, (struct usp_range){entry->start, entry[1].start});
        size_t next = usp_count_up_to(starts, arrlenu(starts), sizeof *starts, rest.start);
        for (; rest.start < rest.end; next++) {
            uint64_t end = next < arrlenu(starts) ? USP_MIN(starts[next], rest.end) : rest.end;
            USP_TRY_PUT(compact->functions,
                        ((struct usp_function){{rest.start, end}, entry->record, 0}));
            rest.start = end;
        }
    }
}

static void *open_compact(const struct usp_unwind_source *source)
{
    const struct usp_object *object = source->object;
    const struct usp_section *section = usp_object_section(object, usp_format_compact_unwind.name);
    if (!section || !object->macho)
        return NULL;
    struct compact *compact = USP_TRY_NEW(struct compact);
    if (!compact)
        return NULL;
    *compact = (struct compact){.object = object,
                                .analyses = !source->records_only,
                                .section = usp_object_fetch(object, section->bytes)};
    read_section(compact);
    if (!usp_has_failed())
        list_functions(compact);
    return compact;
}

static void close_compact(void *state)
{
    struct compact *compact = state;
    arrfree(compact->entries);
    arrfree(compact->functions);
    usp_allowance_deinit(&compact->allowance);
    free(compact);
}

static bool find_in_compact(void *state, uint64_t address, struct usp_function *function)
{
    const struct compact *compact = state;
    return usp_functions_find(compact->functions, address, function);
}

static void list_compact(void *state, struct usp_function **functions, struct usp_damage *damage)
{
    const struct compact *compact = state;
    usp_functions_append(functions, compact->functions);
    usp_damage_add(damage, &compact->damage);
}

static const char *compact_rows(void *state, const struct usp_function *function,
                                usp_row_visitor *visit, void *context)
{
    struct compact *compact = state;
    const struct usp_object *object = compact->object;
    const struct entry *entry = USP_FLOOR(compact->entries, function->addresses.start);
    struct usp_row body;
    const char *damage = usp_compact_row(object, entry->start, entry->encoding, &body);
    struct usp_function whole = *function; /* of which an FDE may have taken a part */
    if (damage || !usp_functions_find(compact->functions, function->addresses.start, &whole))
        return damage;
    body.addresses = whole.addresses;
    damage = usp_allowance_charge(&compact->allowance, function,
                                  whole.addresses.end - whole.addresses.start, object->image.size);
    if (damage)
        return damage;
    if (compact->analyses)
        usp_refine_rows(object, &body, visit, context);
    else
        visit(context, &body);
    return NULL;
}

static size_t compact_memory(const void *state)
{
    const struct compact *compact = state;
    return USP_ARRAY_MEMORY(compact->entries) + USP_ARRAY_MEMORY(compact->functions);
}

const struct usp_format usp_format_compact_unwind = {
    .name = "__unwind_info",
    .open = open_compact,
    .close = close_compact,
    .memory = compact_memory,
    .find = find_in_compact,
    .list = list_compact,
    .rows = compact_rows,
};
