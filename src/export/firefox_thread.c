#include "export/firefox_thread.h"

#include <ctype.h>

enum {
    RESOURCE_IS_LIBRARY = 1,
    NONE = -1
};

/* `frame` is an index into the catalog's lines. */
struct usp_firefox_stack {
    int32_t caller;
    uint32_t frame;
};

void usp_firefox_thread_init(struct usp_firefox_thread *thread, struct usp_profile *profile)
{
    *thread = (struct usp_firefox_thread){0};
    usp_catalog_init(&thread->catalog, profile);
}

void usp_firefox_thread_deinit(struct usp_firefox_thread *thread)
{
    usp_catalog_deinit(&thread->catalog);
    arrfree(thread->stacks);
    usp_intern_deinit(&thread->stack_set);
}

uint32_t usp_firefox_stack(struct usp_firefox_thread *thread, const struct usp_trace *trace)
{
    const uint32_t *locations = usp_catalog_stack(&thread->catalog, trace);
    struct usp_firefox_stack stack = {.caller = NONE};
    for (size_t i = arrlenu(locations); i-- > 0;) {
        const struct usp_catalog_location *location = &thread->catalog.locations[locations[i]];
        for (uint32_t line = location->line_count; line-- > 0;) {
            stack.frame = location->first_line + line;
            stack.caller =
                (int32_t)USP_INTERN(&thread->stack_set, thread->stacks, stack, sizeof stack);
        }
    }
    return (uint32_t)stack.caller;
}

json_t *usp_firefox_table(const char *const *columns)
{
    json_t *table = json_object();
    for (; *columns; columns++)
        json_object_set_new(table, *columns, json_array());
    json_object_set_new(table, "length", json_integer(0));
    return table;
}

void usp_firefox_add_row(json_t *table, json_t *row)
{
    void *column = json_object_iter(table);
    for (size_t i = 0; i < json_array_size(row); i++, column = json_object_iter_next(table, column))
        json_array_append(json_object_iter_value(column), json_array_get(row, i));
    json_t *length = json_object_iter_value(column);
    json_integer_set(length, json_integer_value(length) + 1);
    json_decref(row);
}

static json_t *add_table(json_t *object, const char *name, const char *const *columns)
{
    json_t *table = usp_firefox_table(columns);
    json_object_set_new(object, name, table);
    return table;
}

#define ADD_TABLE(object, name, ...) add_table(object, name, (const char *[]){__VA_ARGS__, NULL})

static json_t *known(uint32_t number)
{
    return number ? json_integer(number) : json_null();
}

/*
 * Returns a Breakpad id, from malloc: the build id as a GUID, whose first three fields have their
 * bytes reversed, followed by an age of 0.
 */
static char *breakpad_id(const char *build_id)
{
    static const uint8_t order[] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};
    char *id = usp_format("%0*d", 2 * (int)sizeof order + 1, 0);
    for (size_t i = 0; i < 2 * sizeof order; i++) {
        size_t from = (size_t)2 * order[i / 2] + i % 2;
        if (from < strlen(build_id) && isxdigit((unsigned char)build_id[from]))
            id[i] = (char)toupper(build_id[from]);
    }
    return id;
}

static json_int_t library_index(struct usp_firefox_libraries *libraries, const char *path,
                                const char *build_id)
{
    USP_AUTO_FREE char *key = usp_format("%s %s", build_id, path);
    if (!json_object_get(libraries->indexes, key)) {
        USP_AUTO_FREE char *id = breakpad_id(build_id);
        json_object_set_new(libraries->indexes, key,
                            json_integer((json_int_t)json_array_size(libraries->list)));
        json_array_append_new(libraries->list,
                              json_pack("{ss ss ss ss ss ss? sn}", "name", basename(path), "path",
                                        path, "debugName", basename(path), "debugPath", path,
                                        "breakpadId", id, "codeId", *build_id ? build_id : NULL,
                                        "arch"));
    }
    return json_integer_value(json_object_get(libraries->indexes, key));
}

static void add_resources(const struct usp_catalog *catalog,
                          struct usp_firefox_libraries *libraries, json_t *object)
{
    json_t *table = ADD_TABLE(object, "resourceTable", "lib", "name", "host", "type");
    for (size_t i = 1; i < arrlenu(catalog->modules); i++) {
        const char *path = catalog->texts->strings[catalog->modules[i].path];
        json_int_t library =
            library_index(libraries, path, catalog->texts->strings[catalog->modules[i].build_id]);
        usp_id name = usp_profile_string(catalog->texts, basename(path));
        usp_firefox_add_row(table, json_pack("[Iini]", library, (int)name, RESOURCE_IS_LIBRARY));
    }
}

/* Unlike the catalog's functions, the Firefox Profiler's each belong to a module. */
struct function {
    uint32_t function;
    uint32_t module;
    uint32_t kind;
};

static void add_function(const struct usp_catalog *catalog, struct function function, json_t *table)
{
    const struct usp_catalog_function *names = &catalog->functions[function.function];
    bool is_script =
        /* The Profiler's JavaScript filter then keeps the frames of every runtime. */
        function.kind > USP_KIND_KERNEL;
    usp_firefox_add_row(table, json_pack("[ibbionn]", (int)names->name, is_script, false,
                                         (int)function.module - 1, known(names->file)));
}

static void add_frames(const struct usp_catalog *catalog, json_t *object)
{
    json_t *frames =
        ADD_TABLE(object, "frameTable", "address", "inlineDepth", "category", "subcategory", "func",
                  "nativeSymbol", "innerWindowID", "line", "column");
    json_t *table = ADD_TABLE(object, "funcTable", "name", "isJS", "relevantForJS", "resource",
                              "fileName", "lineNumber", "columnNumber");
    struct function *functions = NULL;
    struct usp_intern_set set = {0};
    USP_EACH (location, catalog->locations) {
        json_int_t address = location->module && location->address <= UINT32_MAX
                                 ? (json_int_t)location->address
                                 : NONE;
        for (uint32_t i = 0; i < location->line_count; i++) {
            const struct usp_catalog_line *line = &catalog->lines[location->first_line + i];
            struct function function = {line->function, location->module, location->kind};
            size_t count = arrlenu(functions);
            uint32_t index = USP_INTERN(&set, functions, function, sizeof function);
            if (index == count)
                add_function(catalog, function, table);
            usp_firefox_add_row(
                frames, json_pack("[Iiiiinion]", address, (int)(location->line_count - 1 - i),
                                  (int)location->kind, 0, (int)index, 0, known(line->line)));
        }
    }
    arrfree(functions);
    usp_intern_deinit(&set);
}

void usp_firefox_add_tables(const struct usp_firefox_thread *thread,
                            struct usp_firefox_libraries *libraries, json_t *object)
{
    add_resources(&thread->catalog, libraries, object);
    add_frames(&thread->catalog, object);
    json_t *stacks = ADD_TABLE(object, "stackTable", "prefix", "frame");
    USP_EACH (stack, thread->stacks)
        usp_firefox_add_row(
            stacks, json_pack("[oi]", stack->caller < 0 ? json_null() : json_integer(stack->caller),
                              (int)stack->frame));
    ADD_TABLE(object, "nativeSymbols", "address", "functionSize", "libIndex", "name");
    json_t *strings = json_array();
    USP_EACH (string, thread->catalog.texts->strings)
        json_array_append_new(strings, json_string(*string));
    json_object_set_new(object, "stringArray", strings);
}
