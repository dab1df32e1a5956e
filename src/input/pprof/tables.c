#include "input/pprof/tables.h"

#include "symbol/demangle.h"

enum {
    MOST_ENTRIES = 4000000, /* in each table */
    /* A reference takes a byte or two, but costs the time to read all that it refers to. */
    LONGEST_USUAL_TEXT = 1024,
    MOST_LONG_TEXT = 256 << 20,
    /* Linkers put a program that is not position-independent at this address or below. */
    HIGHEST_FIXED_BASE = 0x8048000,
};

/* clang-format off */
enum { MAPPING_ID = 1, MAPPING_START, MAPPING_LIMIT, MAPPING_OFFSET, MAPPING_FILE, MAPPING_BUILD_ID };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME, FUNCTION_FILE };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
/* clang-format on */

static const char damaged[] = "it is damaged or cut short";

struct usp_pprof_mapping {
    uint64_t key;
    usp_id module;
    bool is_kernel;
    uint64_t bias; /* a run-time address, less the file's own */
};

struct usp_pprof_function {
    uint64_t key;
    usp_id name;
    usp_id file;
    usp_id kind; /* by its file's ending */
};

struct usp_wire_numbers usp_pprof_numbers(struct usp_pprof_tables *tables, struct usp_bytes message)
{
    struct usp_wire_numbers numbers = usp_wire_numbers(message);
    usp_pprof_refuse_if(numbers.failed, tables, damaged);
    return numbers;
}

usp_id usp_pprof_string(struct usp_pprof_tables *tables, uint64_t index)
{
    if (index < arrlenu(tables->strings))
        return tables->strings[index];
    usp_pprof_refuse_if(true, tables, "it refers to a string that it does not have");
    return 0;
}

const char *usp_pprof_text(struct usp_pprof_tables *tables, uint64_t index)
{
    const char *text = tables->builder.profile->strings[usp_pprof_string(tables, index)];
    size_t length = tables->problem ? 0 : strlen(text);
    tables->long_text_size += length > LONGEST_USUAL_TEXT ? length : 0;
    usp_pprof_refuse_if(tables->long_text_size > MOST_LONG_TEXT, tables,
                        "it refers to very long strings too often");
    return tables->problem ? "" : text;
}

static void add_string(struct usp_pprof_tables *tables, struct usp_bytes text)
{
    usp_id id = usp_build_string(&tables->builder, text.data, text.size);
    arrput(tables->strings, id);
}

static void add_mapping(struct usp_pprof_tables *tables, struct usp_bytes message)
{
    struct usp_wire_numbers fields = usp_pprof_numbers(tables, message);
    struct usp_profile *profile = tables->builder.profile;
    struct usp_profile_module module = {.path = usp_pprof_string(tables, fields.of[MAPPING_FILE]),
                                        .build_id =
                                            usp_pprof_string(tables, fields.of[MAPPING_BUILD_ID])};
    struct usp_pprof_mapping mapping = {
        .key = fields.of[MAPPING_ID],
        .module = module.path ? usp_profile_module(profile, module) : 0,
        .is_kernel = usp_is_kernel_code(usp_pprof_text(tables, fields.of[MAPPING_FILE]),
                                        fields.of[MAPPING_START])};
    uint64_t base = fields.of[MAPPING_START] - fields.of[MAPPING_OFFSET];
    if (module.path && !mapping.is_kernel && base > HIGHEST_FIXED_BASE)
        mapping.bias = base;
    hmputs(tables->mappings, mapping);
}

static usp_id kind_of_source(const char *path)
{
    static const struct {
        const char *ending;
        usp_id kind;
    } kinds[] = {{".java", USP_KIND_JAVA}, {".js", USP_KIND_JS},     {".mjs", USP_KIND_JS},
                 {".cjs", USP_KIND_JS},    {".py", USP_KIND_PYTHON}, {".rb", USP_KIND_RUBY}};
    const char *ending = strrchr(path, '.');
    for (size_t i = 0; ending && i < USP_COUNT(kinds); i++)
        if (!strcmp(ending, kinds[i].ending))
            return kinds[i].kind;
    return USP_KIND_NATIVE;
}

/* Some writers leave the demangling to pprof. */
static void add_function(struct usp_pprof_tables *tables, struct usp_bytes message)
{
    struct usp_wire_numbers fields = usp_pprof_numbers(tables, message);
    const char *name =
        usp_pprof_text(tables, fields.of[FUNCTION_NAME] ?: fields.of[FUNCTION_SYSTEM_NAME]);
    struct usp_arena arena = {0};
    const char *demangled = *name == '_' ? usp_demangle(name, &arena) : NULL;
    struct usp_pprof_function function = {
        .key = fields.of[FUNCTION_ID],
        .name = usp_profile_string(tables->builder.profile, demangled ?: name),
        .file = usp_pprof_string(tables, fields.of[FUNCTION_FILE]),
        .kind = kind_of_source(usp_pprof_text(tables, fields.of[FUNCTION_FILE]))};
    usp_arena_deinit(&arena);
    hmputs(tables->functions, function);
}

/* Returns the kind of frame that the line's file suggests. */
static usp_id add_line(struct usp_pprof_tables *tables, struct usp_bytes message)
{
    struct usp_wire_numbers fields = usp_pprof_numbers(tables, message);
    struct usp_pprof_function function = hmgets(tables->functions, fields.of[LINE_FUNCTION]);
    usp_pprof_refuse_if(function.key != fields.of[LINE_FUNCTION], tables,
                        "it refers to a function that it does not have");
    uint64_t number = fields.of[LINE_NUMBER];
    struct usp_line line = {function.name, function.file,
                            number > INT32_MAX ? 0 : (uint32_t)number};
    arrput(tables->builder.lines, line);
    return function.kind;
}

static void add_location(struct usp_pprof_tables *tables, struct usp_bytes message)
{
    struct usp_wire_numbers fields = usp_pprof_numbers(tables, message);
    struct usp_pprof_mapping mapping = hmgets(tables->mappings, fields.of[LOCATION_MAPPING]);
    uint64_t address = fields.of[LOCATION_ADDRESS];
    struct usp_location location = {.address = address - USP_MIN(mapping.bias, address),
                                    .module = mapping.module};
    location.function_start = location.address;
    struct usp_cursor cursor = usp_cursor_over(message);
    for (struct usp_wire_field field; !tables->problem && usp_wire_next(&cursor, &field);) {
        if (field.number == LOCATION_LINE)
            location.kind = add_line(tables, field.bytes);
        usp_pprof_refuse_if(arrlenu(tables->builder.lines) > MOST_ENTRIES, tables, damaged);
    }
    /* Native code that was compiled from a script, as by Cython, has a file and an address. */
    if (mapping.module && address)
        location.kind = USP_KIND_NATIVE;
    if (mapping.is_kernel || usp_is_kernel_code("", address))
        location.kind = USP_KIND_KERNEL;
    usp_id frame = usp_build_frame(&tables->builder, location, address, 0);
    hmput(tables->frames, fields.of[LOCATION_ID], frame);
}

/* Fields come in any order, so each table takes a pass of its own. */
void usp_pprof_tables_read(struct usp_pprof_tables *tables, struct usp_bytes file)
{
    static const struct {
        uint64_t number;
        void (*add)(struct usp_pprof_tables *tables, struct usp_bytes message);
    } passes[] = {{USP_PPROF_STRING, add_string},
                  {USP_PPROF_MAPPING, add_mapping},
                  {USP_PPROF_FUNCTION, add_function},
                  {USP_PPROF_LOCATION, add_location}};
    for (size_t i = 0; i < USP_COUNT(passes); i++) {
        struct usp_cursor cursor = usp_cursor_over(file);
        size_t count = 0;
        for (struct usp_wire_field field; !tables->problem && usp_wire_next(&cursor, &field);) {
            if (field.number != passes[i].number)
                continue;
            passes[i].add(tables, field.bytes);
            usp_pprof_refuse_if(++count > MOST_ENTRIES, tables,
                                "it has more than 4 million strings, functions or locations");
        }
        usp_pprof_refuse_if(cursor.failed, tables, damaged);
        usp_pprof_refuse_if(!tables->strings || *tables->strings, tables,
                            "it has no table of strings: it is cut short, or is in another "
                            "format, such as OTLP");
    }
}

void usp_pprof_tables_deinit(struct usp_pprof_tables *tables)
{
    usp_stack_builder_deinit(&tables->builder);
    arrfree(tables->strings);
    hmfree(tables->mappings);
    hmfree(tables->functions);
    hmfree(tables->frames);
}
