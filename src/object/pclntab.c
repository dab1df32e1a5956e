/* Reads Go's function table, by _func and inlinedCall in Go's runtime package. */
#include "object/pclntab.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/search.h"
#include "object/pclntab_layout.h"

/* Go's internal/abi/symtab.go. */
enum {
    FLAG_WRITES_SP = 1 << 1,
    STREAM_INLINE_INDEX = 2,
    DATA_INLINE_TREE = 3,
    DATA_INLINE_TREE_1_13 = 4,
};

enum {
    LONGEST_STRING = 64 << 10 /* as every function could have the same one */
};

/* A function's record. A stream is an offset in the table's values, or 0 if there is none. */
struct record {
    uint64_t start;
    const char *name;
    uint32_t frame_sizes, files, lines; /* streams */
    uint32_t first_file;
    uint8_t flags;
    uint8_t data_count;
    struct usp_bytes more_streams;
    uint64_t data; /* in the table: the list of its other data */
};

/* The address of code that the field at `offset` in the table stands for. */
static uint64_t code_address(const struct usp_pclntab *table, uint64_t offset)
{
    if (table->layout < USP_GO_1_18)
        return usp_pclntab_pointer(table, table->address + offset);
    struct usp_cursor cursor = usp_cursor_at(table->whole, offset);
    return table->text + usp_read_u32(&cursor);
}

/* A start that is out of order leaves its function empty, and the others as they are. */
static void read_starts(struct usp_pclntab *table)
{
    uint64_t *starts = table->starts = usp_try_zalloc(table->count + 1, sizeof *starts);
    if (!starts)
        return;
    for (size_t i = 0; i <= table->count; i++)
        starts[i] = code_address(table, table->index + 2 * i * usp_pclntab_field_size(table));
    uint64_t previous = 0;
    for (size_t i = 0; i <= table->count; i++) {
        uint64_t next = starts[USP_MIN(i + 1, table->count)];
        if (starts[i] < previous || (starts[i] > next && next > previous))
            starts[i] = USP_MAX(previous, next);
        previous = starts[i];
    }
}

struct usp_pclntab *usp_pclntab_open(const struct usp_object *object)
{
    struct usp_pclntab *table = USP_TRY_NEW(struct usp_pclntab);
    if (!table)
        return NULL;
    table->object = object;
    if (usp_pclntab_locate(table) && usp_object_fetch(object, table->whole).size)
        read_starts(table);
    if (!table->starts || usp_has_failed()) {
        usp_pclntab_close(table);
        return NULL;
    }
    if (table->layout >= USP_GO_1_18) /* it has no more pointers to read */
        arrfree(table->relocated);
    return table;
}

void usp_pclntab_close(struct usp_pclntab *table)
{
    if (!table)
        return;
    arrfree(table->relocated);
    free(table->starts);
    free(table);
}

size_t usp_pclntab_memory(const struct usp_pclntab *table)
{
    return table->count * sizeof *table->starts + USP_ARRAY_MEMORY(table->relocated);
}

size_t usp_pclntab_count(const struct usp_pclntab *table)
{
    return table->count;
}

size_t usp_pclntab_count_up_to(const struct usp_pclntab *table, uint64_t address)
{
    return usp_count_up_to(table->starts, table->count, sizeof *table->starts, address);
}

/* Strings follow one another, so an offset into the middle of one is damage. Or NULL. */
static const char *string_at(const struct usp_pclntab *table, struct usp_bytes strings,
                             uint32_t offset)
{
    struct usp_cursor cursor =
        usp_cursor_over(usp_slice_up_to(strings, offset, LONGEST_STRING + 1));
    const char *text = usp_read_string(&cursor);
    if (!*text || (table->layout > USP_GO_1_2 && offset && strings.data[offset - 1]))
        return NULL;
    return text;
}

static bool read_record(const struct usp_pclntab *table, uint64_t offset, struct record *record)
{
    struct usp_cursor cursor = usp_cursor_at(table->whole, offset);
    record->start = code_address(table, offset);
    usp_skip(&cursor, usp_pclntab_field_size(table));
    record->name = string_at(table, table->names, usp_read_u32(&cursor));
    usp_skip(&cursor, 2 * sizeof(uint32_t)); /* the size of its arguments, and its deferreturn */
    record->frame_sizes = usp_read_u32(&cursor);
    record->files = usp_read_u32(&cursor);
    record->lines = usp_read_u32(&cursor);
    uint32_t stream_count = usp_read_u32(&cursor);
    record->first_file = table->layout >= USP_GO_1_16 ? usp_read_u32(&cursor) : 0;
    if (table->layout >= USP_GO_1_20)
        usp_read_u32(&cursor); /* its first line */
    usp_read_u8(&cursor);      /* its id, which each release numbers anew */
    record->flags = usp_read_u8(&cursor);
    usp_read_u8(&cursor);
    record->data_count = usp_read_u8(&cursor);
    record->more_streams = usp_read_array(&cursor, stream_count, sizeof(uint32_t));
    record->data = usp_cursor_offset(&cursor);
    return !cursor.failed && record->name;
}

bool usp_pclntab_function(const struct usp_pclntab *table, size_t index,
                          struct usp_go_function *function)
{
    size_t field_size = usp_pclntab_field_size(table);
    struct usp_cursor cursor =
        usp_cursor_at(table->whole, table->index + (2 * index + 1) * field_size);
    *function = (struct usp_go_function){
        .addresses = {table->starts[index], table->starts[index + 1]},
        .name = "",
        .record = table->records + usp_read_unsigned(&cursor, field_size),
    };
    struct record record;
    if (!read_record(table, function->record, &record) || record.start != table->starts[index])
        return false;
    function->name = record.name;
    function->writes_sp = table->layout >= USP_GO_1_16 && (record.flags & FLAG_WRITES_SP);
    function->has_frame_sizes = record.frame_sizes;
    return true;
}

/* A stream is pairs of a change of the value, zigzag-coded, and the length for which it holds. */
USP_INLINE bool visit_stream(const struct usp_pclntab *table, struct usp_range code,
                             uint32_t stream, usp_go_value_visitor *visit, void *context)
{
    struct usp_cursor cursor = usp_cursor_at(table->values, stream);
    uint32_t value = UINT32_MAX;
    for (uint64_t start = code.start; stream && start < code.end;) {
        uint32_t change = (uint32_t)usp_read_uleb(&cursor);
        if (!change && start > code.start)
            break;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        uint64_t length = (uint64_t)(uint32_t)usp_read_uleb(&cursor) * table->quantum;
        if (length > code.end - start)
            return false;
        if (!length || !visit(context, (struct usp_range){start, start + length}, (int32_t)value))
            break;
        start += length;
    }
    return !cursor.failed;
}

bool usp_pclntab_frame_sizes(const struct usp_pclntab *table,
                             const struct usp_go_function *function, usp_go_value_visitor *visit,
                             void *context)
{
    struct record record;
    return read_record(table, function->record, &record) &&
           visit_stream(table, function->addresses, record.frame_sizes, visit, context);
}

enum {
    NO_VALUE = -1,
    DAMAGED_VALUE = -2,
};

struct value_search {
    uint64_t address;
    int32_t value;
};

static bool keep_if_holding(void *context, struct usp_range addresses, int32_t value)
{
    struct value_search *search = context;
    if (search->address >= addresses.end)
        return true;
    search->value = value;
    return false;
}

static int32_t value_at(const struct usp_pclntab *table, struct usp_range code, uint32_t stream,
                        uint64_t address)
{
    struct value_search search = {address, NO_VALUE};
    bool sound = visit_stream(table, code, stream, keep_if_holding, &search);
    return sound ? search.value : DAMAGED_VALUE;
}

static struct usp_go_call position_at(const struct usp_pclntab *table, struct usp_range code,
                                      const struct record *record, uint64_t address)
{
    int32_t file = value_at(table, code, record->files, address);
    int32_t line = value_at(table, code, record->lines, address);
    if (file < 0 || line < 0)
        return (struct usp_go_call){0};
    struct usp_cursor cursor =
        usp_cursor_at(table->files, ((uint64_t)record->first_file + file) * sizeof(uint32_t));
    const char *path = string_at(table, table->paths, usp_read_u32(&cursor));
    return (struct usp_go_call){.file = cursor.failed ? NULL : path, .line = (uint32_t)line};
}

static struct usp_bytes inline_tree(const struct usp_pclntab *table, const struct record *record)
{
    unsigned number = table->layout == USP_GO_1_2 ? DATA_INLINE_TREE_1_13 : DATA_INLINE_TREE;
    if (number >= record->data_count)
        return (struct usp_bytes){0};
    uint64_t address;
    if (table->layout >= USP_GO_1_18) {
        struct usp_cursor cursor =
            usp_cursor_at(table->whole, record->data + number * sizeof(uint32_t));
        uint32_t offset = usp_read_u32(&cursor);
        bool known = table->function_data && offset != UINT32_MAX && !cursor.failed;
        address = known ? table->function_data + offset : 0;
    } else {
        uint64_t list = table->address + record->data;
        list += -list % table->pointer_size;
        address = usp_pclntab_pointer(table, list + number * table->pointer_size);
    }
    return address ? usp_object_bytes_at(table->object, address) : (struct usp_bytes){0};
}

/* The callee's name, or NULL; and how far into the function the position is that of the call. */
static const char *read_inlined_call(const struct usp_pclntab *table, struct usp_bytes tree,
                                     uint64_t index, uint32_t *call_offset)
{
    size_t size = table->layout >= USP_GO_1_20 ? 16 : 20;
    size_t name_field = table->layout >= USP_GO_1_20 ? 4 : 12;
    struct usp_cursor cursor = usp_cursor_over(usp_object_fetch(
        table->object, usp_slice(tree, index * size + name_field, 2 * sizeof(uint32_t))));
    uint32_t name = usp_read_u32(&cursor);
    *call_offset = usp_read_u32(&cursor);
    return cursor.failed ? NULL : string_at(table, table->names, name);
}

/*
 * Under the oldest magic number, inline trees changed their form and their place several times.
 * They settled in Go 1.13, which also brought this section.
 */
static bool knows_inline_trees(const struct usp_pclntab *table)
{
    return table->layout > USP_GO_1_2 || usp_object_section(table->object, ".go.buildinfo");
}

size_t usp_pclntab_calls(const struct usp_pclntab *table, const struct usp_go_function *function,
                         uint64_t address, size_t room, struct usp_go_call *calls)
{
    enum {
        DEEPEST = 1024
    };
    struct record record;
    if (!room || !knows_inline_trees(table) || !read_record(table, function->record, &record))
        return 0;
    struct usp_cursor streams =
        usp_cursor_at(record.more_streams, STREAM_INLINE_INDEX * sizeof(uint32_t));
    uint32_t indexes = usp_read_u32(&streams);
    struct usp_bytes tree = inline_tree(table, &record);
    struct usp_range code = function->addresses;
    int32_t callee = INT32_MAX;
    for (size_t depth = 0; depth < DEEPEST && usp_range_holds(code, address); depth++) {
        struct usp_go_call *call = &calls[USP_MIN(depth, room - 1)];
        *call = position_at(table, code, &record, address);
        int32_t index = value_at(table, code, indexes, address);
        if (index == NO_VALUE) {
            call->function = record.name;
            return USP_MIN(depth + 1, room);
        }
        if (index < 0 || index >= callee) /* a caller comes before its callees in the tree */
            break;
        uint32_t call_offset;
        call->function = read_inlined_call(table, tree, (uint64_t)index, &call_offset);
        if (!call->function)
            break;
        callee = index;
        address = code.start + call_offset;
    }
    return 0;
}
