#include "runtime/hotspot/vm_structs.h"

#include "base/cursor.h"
#include "base/prefix.h"
#include "object/symbols.h"

#include <stdio.h>

enum {
    MOST_ROWS = 4096,
    LONGEST_ROW = 64,
    LONGEST_NAME = 256,
    WORD = 8,
};

struct reader {
    struct usp_vm_structs *structs;
    const struct usp_runtime *runtime;
    uint8_t *buffer; /* for one table */
    char *missing;   /* the first export that was not found */
};

const char *usp_libjvm_string(const struct usp_runtime *runtime, uint64_t address)
{
    struct usp_cursor cursor = usp_cursor_over(
        usp_object_bytes_at(runtime->file->module->object, address - runtime->bias));
    const char *text = usp_read_string(&cursor);
    return address && !cursor.failed ? text : NULL;
}

struct usp_jvm_field usp_vm_structs_find(struct usp_vm_structs *structs, const char *name)
{
    return shget(structs->entries, name);
}

static uint64_t exported(struct reader *reader, const char *table, const char *suffix)
{
    USP_AUTO_FREE char *name = usp_format("gHotSpotVM%s%s", table, suffix);
    const struct usp_runtime *runtime = reader->runtime;
    uint64_t address = usp_object_symbol_extent(runtime->file->module->object, name).start;
    if (!address && !reader->missing)
        reader->missing = usp_strdup(name);
    return address ? usp_remote_word(&runtime->remote, address + runtime->bias) : 0;
}

struct rows {
    struct usp_cursor cursor;
    uint64_t stride;
    struct usp_bytes row;
};

static struct rows rows_at(struct reader *reader, uint64_t address, uint64_t stride, uint64_t count)
{
    size_t size = stride <= LONGEST_ROW ? stride * USP_MIN(count, MOST_ROWS) : 0;
    struct usp_bytes bytes =
        usp_remote_bytes(&reader->runtime->remote, address, size, reader->buffer);
    return (struct rows){.cursor = usp_cursor_over(bytes), .stride = stride};
}

static struct rows rows_of(struct reader *reader, const char *table)
{
    uint64_t address = exported(reader, table, "s");
    return rows_at(reader, address, exported(reader, table, "EntryArrayStride"), MOST_ROWS);
}

static uint64_t cell(const struct rows *rows, uint64_t offset, size_t size)
{
    return usp_unsigned_at(rows->row, offset, size);
}

static const char *text_cell(const struct reader *reader, const struct rows *rows, uint64_t offset)
{
    return usp_libjvm_string(reader->runtime, cell(rows, offset, WORD));
}

/* Advances to the next row and returns its name. The row that ends a table has no name. */
static const char *next_row(const struct reader *reader, struct rows *rows, uint64_t name_offset)
{
    rows->row = usp_read_bytes(&rows->cursor, rows->stride);
    return text_cell(reader, rows, name_offset);
}

static void put(struct reader *reader, const char *prefix, const char *separator, const char *name,
                struct usp_jvm_field field)
{
    char key[LONGEST_NAME];
    snprintf(key, sizeof key, "%s%s%s", prefix, separator, name);
    shput(reader->structs->entries, key, field);
}

static void read_types(struct reader *reader)
{
    uint64_t name_at = exported(reader, "Type", "EntryTypeNameOffset");
    uint64_t size_at = exported(reader, "Type", "EntrySizeOffset");
    struct rows rows = rows_of(reader, "Type");
    for (const char *name; (name = next_row(reader, &rows, name_at));)
        put(reader, "", "", name,
            (struct usp_jvm_field){.at = cell(&rows, size_at, WORD), .size = WORD});
}

static void read_constants(struct reader *reader)
{
    uint64_t name_at = exported(reader, "IntConstant", "EntryNameOffset");
    uint64_t value_at = exported(reader, "IntConstant", "EntryValueOffset");
    struct rows rows = rows_of(reader, "IntConstant");
    for (const char *name; (name = next_row(reader, &rows, name_at));) {
        int64_t value = (int32_t)cell(&rows, value_at, sizeof(int32_t));
        put(reader, "", "", name, (struct usp_jvm_field){.at = (uint64_t)value, .size = WORD});
    }
}

static const char *without(const char *prefix, const char *text)
{
    return text + usp_prefix_length(text, prefix);
}

/* The table of types omits some pointer types, so a type that is not listed counts as a word. */
static uint8_t size_of_type(struct reader *reader, const char *type)
{
    type = without("volatile ", without("const ", type));
    uint64_t size = usp_vm_structs_find(reader->structs, type).at;
    return size && size < WORD                          ? (uint8_t)size
           : strstr(type, "char") && !strchr(type, '*') ? 1
                                                        : WORD;
}

static void read_members(struct reader *reader)
{
    uint64_t owner_at = exported(reader, "Struct", "EntryTypeNameOffset");
    uint64_t name_at = exported(reader, "Struct", "EntryFieldNameOffset");
    uint64_t type_at = exported(reader, "Struct", "EntryTypeStringOffset");
    uint64_t is_static_at = exported(reader, "Struct", "EntryIsStaticOffset");
    uint64_t offset_at = exported(reader, "Struct", "EntryOffsetOffset");
    uint64_t address_at = exported(reader, "Struct", "EntryAddressOffset");
    struct rows rows = rows_of(reader, "Struct");
    for (const char *owner; (owner = next_row(reader, &rows, owner_at));) {
        const char *name = text_cell(reader, &rows, name_at);
        bool is_static = cell(&rows, is_static_at, sizeof(int32_t));
        const char *type = text_cell(reader, &rows, type_at) ?: "";
        struct usp_jvm_field field = {cell(&rows, is_static ? address_at : offset_at, WORD),
                                      size_of_type(reader, type), !strcmp(type, "OopHandle")};
        if (name)
            put(reader, owner, "::", name, field);
    }
}

static uint64_t value_of(struct reader *reader, const char *type, const char *member)
{
    USP_AUTO_FREE char *name = usp_format("%s%s", type, member);
    return usp_vm_structs_find(reader->structs, name).at;
}

static void read_flags(struct reader *reader)
{
    const struct usp_remote *remote = &reader->runtime->remote;
    const char *type = value_of(reader, "JVMFlag", "") ? "JVMFlag" : "Flag";
    uint64_t name_at = value_of(reader, type, "::_name");
    uint64_t address_at = value_of(reader, type, "::_addr");
    struct rows rows = rows_at(reader, usp_remote_word(remote, value_of(reader, type, "::flags")),
                               value_of(reader, type, ""),
                               usp_remote_word(remote, value_of(reader, type, "::numFlags")));
    for (const char *name; (name = next_row(reader, &rows, name_at));)
        put(reader, "-XX", ":", name,
            (struct usp_jvm_field){.at = cell(&rows, address_at, WORD), .size = 1});
}

bool usp_vm_structs_read(struct usp_vm_structs *structs, const struct usp_runtime *runtime,
                         struct usp_error *error)
{
    USP_AUTO_FREE uint8_t *buffer = usp_realloc(NULL, (size_t)MOST_ROWS * LONGEST_ROW);
    struct reader reader = {structs, runtime, buffer, NULL};
    sh_new_arena(structs->entries);
    read_types(&reader);
    read_constants(&reader);
    read_members(&reader);
    read_flags(&reader);
    USP_AUTO_FREE char *missing = reader.missing;
    if (missing)
        return usp_fail(error, "it does not export %s", missing);
    return shlenu(structs->entries) ||
           usp_fail(error, "its process has ended, or its memory may not be read");
}

void usp_vm_structs_deinit(struct usp_vm_structs *structs)
{
    shfree(structs->entries);
}
