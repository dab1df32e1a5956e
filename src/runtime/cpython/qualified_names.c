/*
 * The qualified name of a method is in its function object, and that of a nested function is among
 * the constants of the code around it. A frame leads to neither, so both are sought from the
 * module's globals: through its classes, and through whatever decorators have wrapped around them.
 */
#include "runtime/cpython/qualified_names.h"

#include "base/cursor.h"
#include "runtime/cpython/capture.h"
#include "runtime/text.h"

enum {
    WORD = sizeof(uint64_t),
    MOST_VISITS = 4096, /* which take a millisecond or two */
    MOST_ITEMS = 4096,
    MOST_DEPTH = 8,
    PROPERTY_FUNCTIONS = 3, /* to get, to set and to delete */
};

enum sort {
    OTHER,
    FUNCTION,
    CLASS,
    DESCRIPTOR, /* staticmethod or classmethod */
    PROPERTY,
};

struct type {
    enum sort sort;
    int64_t dict_offset;
};

struct item {
    uint64_t hash, key, value;
};

struct search {
    struct usp_interpreter *interpreter;
    struct usp_capturer *capturer;
    const struct usp_cpython_layout *layout;
    struct {
        uint64_t key;
        struct type value;
    } * types;
    unsigned visit_count;

    /* The code that is sought. */
    uint64_t code, name, file;
    uint32_t line;
    bool is_nested;

    bool is_by_key;       /* in a class, only the attribute of that name is looked at */
    uint64_t module_name; /* otherwise, only the classes that have this as __module__ are */
    const char *result;
    uint64_t outer; /* for nested code: the file's last function that starts before it */
    uint32_t outer_line;
};

const char *usp_cpython_string(struct usp_interpreter *interpreter, uint64_t string)
{
    struct usp_capturer *capturer = &interpreter->reader.capturer;
    struct usp_range text = usp_cpython_text(capturer, string);
    size_t unit_size = usp_cpython_string_state(capturer) & USP_CPYTHON_UNIT_MASK;
    if (!text.start || __builtin_popcountll(unit_size) != 1)
        return NULL;
    uint8_t units[USP_LONGEST_NAME * sizeof(uint32_t)];
    size_t size = USP_MIN(text.end - text.start, USP_LONGEST_NAME * unit_size);
    return usp_capturer_fetch(capturer, text.start, size, units)
               ? usp_text_of_units(interpreter->runtime->infos, (struct usp_bytes){units, size},
                                   unit_size)
               : NULL;
}

static uint64_t field(const struct search *search, uint64_t object, uint64_t offset)
{
    return object ? usp_peek(search->capturer, object + offset) : 0;
}

static enum sort sort_named(const char *name)
{
    if (!strcmp(name, "function"))
        return FUNCTION;
    if (!strcmp(name, "staticmethod") || !strcmp(name, "classmethod"))
        return DESCRIPTOR;
    return strcmp(name, "property") ? OTHER : PROPERTY;
}

static struct type type_of(struct search *search, uint64_t object)
{
    uint64_t address = field(search, object, search->layout->object_type);
    ptrdiff_t known = hmgeti(search->types, address);
    if (known >= 0)
        return search->types[known].value;
    char name[sizeof "staticmethod" + 1] = "";
    usp_remote_bytes(search->interpreter->reader.remote,
                     field(search, address, USP_CPYTHON_TYPE_NAME), sizeof name - 1, name);
    bool is_class = field(search, address, USP_CPYTHON_TYPE_FLAGS) & USP_CPYTHON_MAKES_CLASSES;
    struct type type = {is_class ? CLASS : sort_named(name), 0};
    /* Another module is not entered, though it has a dict too. */
    if (strcmp(name, "module") != 0)
        type.dict_offset = (int64_t)field(search, address, USP_CPYTHON_TYPE_DICT_OFFSET);
    hmput(search->types, address, type);
    return type;
}

/* Returns an stb_ds array. See dict-common.h: the entries follow a table of indices. */
static struct item *items_of(const struct search *search, uint64_t dict)
{
    uint64_t keys = field(search, dict, USP_CPYTHON_DICT_KEYS);
    uint64_t values = field(search, dict, USP_CPYTHON_DICT_VALUES);
    uint64_t size = field(search, keys, USP_CPYTHON_KEYS_SIZE);
    uint64_t count = USP_MIN(field(search, keys, USP_CPYTHON_KEYS_COUNT), MOST_ITEMS);
    uint64_t index_size = size <= UINT8_MAX ? 1 : size <= UINT16_MAX ? 2 : 4;
    struct item *items = NULL;
    if (count &&
        !usp_capturer_fetch(search->capturer, keys + USP_CPYTHON_KEYS_INDICES + size * index_size,
                            count * sizeof *items, arraddnptr(items, count)))
        USP_CLEAR(items);
    for (size_t i = 0; values && i < arrlenu(items); i++)
        items[i].value = field(search, values, i * WORD);
    return items;
}

/* For __name__ and __module__, which come first in their dicts. */
static uint64_t first_value(const struct item *items)
{
    return arrlenu(items) ? items[0].value : 0;
}

/* A function may have been put in another class, and functools.wraps renames it. */
static void accept_method(struct search *search, uint64_t function, uint64_t class)
{
    struct usp_interpreter *interpreter = search->interpreter;
    const char *own =
        usp_cpython_string(interpreter, field(search, function, search->layout->function_name));
    const char *outer =
        usp_cpython_string(interpreter, field(search, class, search->layout->class_name));
    const char *name = usp_cpython_string(interpreter, search->name);
    USP_AUTO_FREE char *expected = outer && name ? usp_format("%s.%s", outer, name) : NULL;
    if (own && expected && !strcmp(own, expected))
        search->result = own;
}

static void note_outer(struct search *search, uint64_t code)
{
    if (!usp_cpython_view_code(search->capturer, code) ||
        usp_viewed(search->capturer, search->layout->code_file) != search->file ||
        usp_viewed(search->capturer, USP_CPYTHON_CODE_FLAGS) & USP_CPYTHON_IS_NESTED)
        return;
    uint32_t line = (uint32_t)usp_viewed(search->capturer, search->layout->code_first_line);
    if (line <= search->line && line >= search->outer_line) {
        search->outer = code;
        search->outer_line = line;
    }
}

/* NOLINTBEGIN(misc-no-recursion): MOST_DEPTH bounds it */
static void visit(struct search *search, uint64_t object, uint64_t class, unsigned depth);

static void visit_function(struct search *search, uint64_t function, uint64_t class, unsigned depth)
{
    uint64_t code = field(search, function, search->layout->function_code);
    if (search->is_nested)
        note_outer(search, code);
    else if (code == search->code && class)
        accept_method(search, function, class);
    uint64_t cells = field(search, function, search->layout->function_closure);
    uint64_t count = USP_MIN(field(search, cells, USP_CPYTHON_TUPLE_SIZE), MOST_DEPTH);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t cell = field(search, cells, USP_CPYTHON_TUPLE_ITEMS + i * WORD);
        uint64_t held = field(search, cell, USP_CPYTHON_FIRST_FIELD);
        if (held && held != function && type_of(search, held).sort == FUNCTION)
            visit(search, held, class, depth + 1);
    }
}

static void visit_class(struct search *search, uint64_t class, unsigned depth)
{
    if (!(field(search, class, USP_CPYTHON_TYPE_FLAGS) & USP_CPYTHON_IS_HEAP_TYPE))
        return;
    struct item *items = items_of(search, field(search, class, USP_CPYTHON_TYPE_DICT));
    USP_EACH (item, items)
        if (search->is_by_key ? item->key == search->name
                              : first_value(items) == search->module_name)
            visit(search, item->value, class, depth + 1);
    arrfree(items);
}

/* Such as those of functools.lru_cache and cached_property, which keep the function in a dict. */
static void visit_wrapper(struct search *search, uint64_t dict, uint64_t class, unsigned depth)
{
    struct item *items = items_of(search, dict);
    for (size_t i = 0; i < USP_MIN(arrlenu(items), 2 * MOST_DEPTH); i++)
        if (items[i].value && type_of(search, items[i].value).sort == FUNCTION)
            visit(search, items[i].value, class, depth + 1);
    arrfree(items);
}

/* `class` is the one whose attribute led here, or 0. */
static void visit(struct search *search, uint64_t object, uint64_t class, unsigned depth)
{
    if (!object || search->result || depth > MOST_DEPTH || search->visit_count++ >= MOST_VISITS)
        return;
    struct type type = type_of(search, object);
    if (type.sort == CLASS)
        visit_class(search, object, depth);
    else if (!class && !search->is_nested)
        return;
    else if (type.sort == FUNCTION)
        visit_function(search, object, class, depth);
    else if (type.sort == OTHER && type.dict_offset > 0)
        visit_wrapper(search, field(search, object, (uint64_t)type.dict_offset), class, depth);
    size_t held_count = type.sort == PROPERTY ? PROPERTY_FUNCTIONS : type.sort == DESCRIPTOR;
    for (size_t i = 0; i < held_count; i++)
        visit(search, field(search, object, USP_CPYTHON_FIRST_FIELD + i * WORD), class, depth + 1);
}

static bool is_name_of_nested(const char *text, const char *name)
{
    const char *last = text && name ? strrchr(text, '.') : NULL;
    return last && !strcmp(last + 1, name) && strstr(text, ".<locals>.") && !strchr(text, ' ');
}

/* The name follows the code among the constants, unless earlier code of that name has brought it.
 */
static void search_constants(struct search *search, uint64_t outer, unsigned depth)
{
    uint64_t constants = field(search, outer, USP_CPYTHON_CODE_CONSTANTS);
    uint64_t count = USP_MIN(field(search, constants, USP_CPYTHON_TUPLE_SIZE), MOST_ITEMS);
    uint64_t items = constants + USP_CPYTHON_TUPLE_ITEMS;
    for (uint64_t i = 0; i < count && !search->result && search->visit_count++ < MOST_VISITS; i++) {
        uint64_t item = field(search, items, i * WORD);
        if (item != search->code) {
            if (depth < MOST_DEPTH && usp_cpython_view_code(search->capturer, item))
                search_constants(search, item, depth + 1);
            continue;
        }
        const char *name = usp_cpython_string(search->interpreter, search->name);
        uint64_t string_type = field(search, search->name, search->layout->object_type);
        for (uint64_t j = USP_MIN(i + 2, count); j-- > 0 && !search->result;) {
            uint64_t string = field(search, items, j * WORD);
            const char *text = field(search, string, search->layout->object_type) == string_type
                                   ? usp_cpython_string(search->interpreter, string)
                                   : NULL;
            search->result = is_name_of_nested(text, name) ? text : NULL;
        }
    }
}
/* NOLINTEND(misc-no-recursion) */

static bool is_global_function(struct search *search, const struct item *globals)
{
    USP_EACH (item, globals)
        if (item->key == search->name && type_of(search, item->value).sort == FUNCTION)
            return field(search, item->value, search->layout->function_code) == search->code;
    return false;
}

static void search_module(struct search *search, const struct item *globals)
{
    search->module_name = first_value(globals);
    search->is_by_key = true;
    for (size_t i = 0; i < arrlenu(globals) && !search->is_nested; i++)
        visit(search, globals[i].value, 0, 0);
    search->is_by_key = false;
    search->visit_count = 0;
    USP_EACH (item, globals)
        visit(search, item->value, 0, 0);
    search->visit_count = 0;
    search_constants(search, search->outer, 0);
}

const char *usp_cpython_qualified_name(struct usp_interpreter *interpreter, uint64_t code,
                                       uint64_t globals)
{
    struct usp_capturer *capturer = &interpreter->reader.capturer;
    const struct usp_cpython_layout *layout = &capturer->config.cpython.release.layout;
    if (!usp_cpython_view_code(capturer, code))
        return NULL;
    uint64_t flags = usp_viewed(capturer, USP_CPYTHON_CODE_FLAGS);
    if (!(flags & USP_CPYTHON_IS_FUNCTION))
        return NULL;
    struct search search = {interpreter,
                            capturer,
                            layout,
                            .code = code,
                            .name = usp_viewed(capturer, layout->code_name),
                            .file = usp_viewed(capturer, layout->code_file),
                            .line = (uint32_t)usp_viewed(capturer, layout->code_first_line),
                            .is_nested = flags & USP_CPYTHON_IS_NESTED};
    struct usp_blocks blocks;
    usp_reader_keep_blocks(&interpreter->reader, &blocks);
    struct item *items = items_of(&search, globals);
    if (search.is_nested || !is_global_function(&search, items))
        search_module(&search, items);
    usp_reader_keep_blocks(&interpreter->reader, NULL);
    arrfree(items);
    hmfree(search.types);
    return search.result;
}
