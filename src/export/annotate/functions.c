#include "export/annotate/functions.h"

#include "profile/clones.h"
#include "profile/placeholders.h"

enum closeness {
    UNSEEN,
    NO_MATCH,
    IN_OTHER_CASE,
    PIECE,
    LAST_PARTS,
    WHOLE,
};

/* The code of one symbol is one function, even where its lines are in several files. */
struct symbol {
    uint64_t start;
    usp_id module;
    usp_id name;
};

struct finder {
    struct usp_profile *profile;
    const char *name;
    const char *path; /* the end of the file's or the module's; or NULL */
    bool *is_sampled; /* by location */
    struct {
        usp_id key;
        enum closeness value;
    } * closeness;
    struct {
        struct symbol key;
        usp_id value;
    } * files;
    struct usp_intern_set set;
};

usp_id usp_name_at(struct usp_profile *profile, const struct usp_location *location, uint32_t depth)
{
    usp_id name =
        depth < location->line_count ? profile->lines[location->first_line + depth].function : 0;
    return name ?: usp_name_by_address(profile, location);
}

/* Returns where the balanced brackets that end the text start; `length` if there are none. */
static size_t before_brackets(const char *text, size_t length, const char pair[2])
{
    size_t depth = 0;
    for (size_t at = length; at-- > 1 && text[length - 1] == pair[1];) {
        depth += text[at] == pair[1];
        if (text[at] == pair[0] && !--depth)
            return text[at - 1] == '.' ? length : at; /* Python's <lambda> is a name */
    }
    return length;
}

/* The length without what C++ adds: template arguments, parameters, and words such as const. */
static size_t bare_length(const char *name, size_t length)
{
    const char *bracket = memrchr(name, ')', length);
    if (bracket && !strchr(bracket, '.') && !strstr(bracket, "::") && !strstr(bracket, " in "))
        length = before_brackets(name, (size_t)(bracket + 1 - name), "()");
    return before_brackets(name, length, "<>");
}

static bool is_separator(char character)
{
    return strchr(":.# /", character);
}

char *usp_function_word(const char *name)
{
    size_t end = bare_length(name, strlen(name));
    size_t start = end;
    while (start && !is_separator(name[start - 1]))
        start--;
    return usp_format("%.*s", (int)(end - start), name + start);
}

static bool ends_with_parts(const char *text, size_t length, const char *parts, const char *breaks)
{
    size_t size = strlen(parts);
    return size <= length && !strncmp(text + length - size, parts, size) &&
           (size == length || strchr(breaks, text[length - size - 1]));
}

/* The length of a name at the location without the suffix of a clone. */
static size_t whole_length(const struct usp_profile *profile, const struct usp_location *location,
                           uint32_t depth, const char *name)
{
    if (usp_location_is_of_runtime(location) || depth >= location->line_count)
        return strlen(name);
    usp_id file = profile->lines[location->first_line + depth].file;
    return usp_whole_function_length(name, profile->strings[file]);
}

static enum closeness closeness_of(const char *name, size_t length, const char *wanted)
{
    if (!strcmp(name, wanted) || ends_with_parts(name, length, wanted, ""))
        return WHOLE;
    /* Ruby's "block in Auth#call" is another function than Auth#call. */
    if (!strstr(name, " in ") && ends_with_parts(name, bare_length(name, length), wanted, ":.# /"))
        return LAST_PARTS;
    if (strstr(name, wanted))
        return PIECE;
    return strcasestr(name, wanted) ? IN_OTHER_CASE : NO_MATCH;
}

static struct usp_profile_function
function_at(struct finder *finder, const struct usp_location *location, uint32_t depth, usp_id name)
{
    struct usp_profile *profile = finder->profile;
    struct usp_profile_function function = {.name = name, .kind = location->kind};
    /* A runtime's method in C has its caller's file. */
    if (depth < location->line_count && location->traits.execution != USP_EXECUTION_STUB)
        function.file = profile->lines[location->first_line + depth].file;
    if (usp_location_is_of_runtime(location))
        return function;
    const char *text = profile->strings[name];
    USP_AUTO_FREE char *whole =
        usp_format("%.*s", (int)whole_length(profile, location, depth, text), text);
    function.name = usp_profile_string(profile, whole);
    const struct usp_profile_module *module = &profile->modules[location->module];
    function.module_path = module->path;
    function.build_id = module->build_id;
    const uint64_t digests[] = {module->code_layout, module->function_order};
    function.layout_hash = usp_hash_bytes(digests, sizeof digests);
    if (function.module_path && depth + 1 >= location->line_count) {
        struct symbol symbol = {location->function_start, location->module, name};
        function.file = hmget(finder->files, symbol) ?: function.file;
        hmput(finder->files, symbol, function.file);
    }
    return function;
}

static bool has_path(const struct finder *finder, const struct usp_profile_function *function)
{
    const char *file = finder->profile->strings[function->file];
    const char *module = finder->profile->strings[function->module_path];
    return !finder->path || ends_with_parts(file, strlen(file), finder->path, "/") ||
           ends_with_parts(module, strlen(module), finder->path, "/");
}

static void add_sites(struct finder *finder, size_t index, enum closeness wanted,
                      struct usp_functions *functions)
{
    struct usp_profile *profile = finder->profile;
    const struct usp_location *location = &profile->locations[index];
    for (uint32_t depth = 0; depth < USP_MAX(location->line_count, 1); depth++) {
        usp_id name = usp_name_at(profile, location, depth);
        if (hmget(finder->closeness, name) == UNSEEN) {
            const char *text = profile->strings[name];
            size_t length = whole_length(profile, location, depth, text);
            hmput(finder->closeness, name, closeness_of(text, length, finder->name));
        }
        if (hmget(finder->closeness, name) != wanted)
            continue;
        struct usp_profile_function function = function_at(finder, location, depth, name);
        if (!has_path(finder, &function))
            continue;
        struct usp_function_site site = {
            USP_INTERN(&finder->set, functions->all, function, sizeof function), depth};
        arrput(functions->sites[index], site);
    }
}

static bool *sampled_locations(const struct usp_profile *profile)
{
    bool *locations = usp_zalloc(arrlenu(profile->locations) + 1, sizeof *locations);
    USP_AUTO_FREE bool *nodes = usp_zalloc(arrlenu(profile->nodes), sizeof *nodes);
    USP_EACH (trace, profile->traces)
        for (usp_id node = trace->count ? trace->stack : 0; node && !nodes[node];
             node = profile->nodes[node].caller)
            nodes[node] = locations[profile->frames[profile->nodes[node].frame].location] = true;
    return locations;
}

static void find(struct finder finder, struct usp_functions *functions)
{
    for (enum closeness wanted = WHOLE; wanted > NO_MATCH && !functions->all; wanted--)
        for (size_t i = 0; i < arrlenu(functions->sites); i++)
            if (finder.is_sampled[i])
                add_sites(&finder, i, wanted, functions);
    hmfree(finder.closeness);
    hmfree(finder.files);
    usp_intern_deinit(&finder.set);
}

struct usp_functions usp_find_functions(struct usp_profile *profile, const char *wanted)
{
    struct usp_functions functions = {0};
    for (size_t i = 0; i < arrlenu(profile->locations); i++)
        arrput(functions.sites, NULL);
    USP_AUTO_FREE bool *is_sampled = sampled_locations(profile);
    find((struct finder){profile, wanted, .is_sampled = is_sampled}, &functions);

    size_t length = strlen(wanted);
    size_t bracket = before_brackets(wanted, length, "()");
    if (!functions.all && bracket < length && wanted[bracket - 1] == ' ') {
        USP_AUTO_FREE char *name = usp_strdup(wanted);
        name[bracket - 1] = name[length - 1] = '\0';
        find((struct finder){profile, name, name + bracket + 1, .is_sampled = is_sampled},
             &functions);
    }
    return functions;
}

void usp_functions_deinit(struct usp_functions *functions)
{
    USP_EACH (sites, functions->sites)
        arrfree(*sites);
    arrfree(functions->sites);
    arrfree(functions->all);
}
