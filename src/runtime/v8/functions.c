/* See shared-function-info.tq, scope-info.tq and script.tq in V8's src/objects. */
#include "runtime/v8/functions.h"

#include "base/search.h"
#include "runtime/v8/heap.h"

enum {
    SHARED_DATA = USP_V8_WORD,
    INTERPRETER_DATA_BYTECODE = USP_V8_WORD,
    DEBUG_INFO_SCRIPT = 3 * USP_V8_WORD,
    MOST_LISTED_LOCALS = 74, /* a scope with more keeps their names in one hash table */
    /* Where the start position is, if the locals come after this index. */
    LEADING_POSITIONS_INDEX = 3,
    FUNCTION_KINDS = 32,
    FIRST_INITIALIZER_KIND = 24, /* those for instances, then the static ones */
    LONGEST_SOURCE = 64 << 20,
    LINE_SEPARATOR = 0x2028,
    PARAGRAPH_SEPARATOR = 0x2029,
};

struct usp_v8_script {
    const char *name;
    int32_t first_line;
    uint64_t *line_starts; /* stb_ds array; empty if the source cannot be read */
};

/* V8 computes a script's line ends only on demand, so they are computed here from the source. */
static uint64_t *line_starts_of(const struct usp_v8 *v8, uint64_t source)
{
    uint16_t *units = NULL;
    uint64_t *starts = NULL;
    size_t count = usp_v8_units(v8, source, LONGEST_SOURCE, &units) ? arrlenu(units) : 0;
    if (count && count < LONGEST_SOURCE)
        arrput(starts, 0);
    for (size_t i = 0; starts && i < count; i++)
        if (units[i] == '\n' || units[i] == LINE_SEPARATOR || units[i] == PARAGRAPH_SEPARATOR ||
            (units[i] == '\r' && (i + 1 == count || units[i + 1] != '\n')))
            arrput(starts, i + 1);
    arrfree(units);
    return starts;
}

static const struct usp_v8_script *script_at(struct usp_v8 *v8, uint64_t address)
{
    const struct usp_v8_layout *layout = &v8->layout;
    struct usp_v8_key key = {address, usp_v8_field(v8, address, layout->config.script_id)};
    struct usp_v8_script *known = hmget(v8->scripts, key);
    if (known)
        return known;
    uint64_t name = usp_v8_field(v8, address, layout->script_name);
    uint64_t source = usp_v8_field(v8, address, layout->script_source);
    int32_t line_offset =
        usp_v8_small_integer(usp_v8_field(v8, address, layout->script_name + USP_V8_WORD));
    struct usp_v8_script script = {usp_v8_text(v8, name), (int32_t)(1U + (uint32_t)line_offset),
                                   line_starts_of(v8, source)};
    /* The collector may have moved any of these objects while they were being read. */
    if (usp_v8_field(v8, address, layout->script_name) != name ||
        usp_v8_field(v8, address, layout->script_source) != source ||
        usp_v8_field(v8, address, layout->config.script_id) != key.identity) {
        arrfree(script.line_starts);
        return NULL;
    }
    known = memcpy(USP_NEW(struct usp_v8_script), &script, sizeof script);
    hmput(v8->scripts, key, known);
    v8->kept_size += sizeof script + arrlenu(script.line_starts) * sizeof *script.line_starts;
    return known;
}

uint64_t usp_v8_bytecode_in(const struct usp_v8 *v8, uint64_t data)
{
    const struct usp_v8_layout *layout = &v8->layout;
    if (usp_v8_type(v8, data) == layout->code_type)
        data = usp_v8_field(v8, data, layout->code_data);
    if (usp_v8_type(v8, data) == layout->interpreter_data_type)
        data = usp_v8_field(v8, data, INTERPRETER_DATA_BYTECODE);
    return usp_v8_type(v8, data) == layout->bytecode_type ? data : 0;
}

bool usp_v8_function_runs(const struct usp_v8 *v8, struct usp_v8_function *function,
                          uint64_t bytecode)
{
    if (bytecode && bytecode != function->bytecode &&
        bytecode == usp_v8_bytecode_in(v8, usp_v8_field(v8, function->shared, SHARED_DATA)))
        function->bytecode = bytecode;
    return bytecode && bytecode == function->bytecode;
}

bool usp_v8_function_holds(const struct usp_v8_function *function, int32_t script_offset)
{
    return script_offset == USP_V8_NO_POSITION ||
           (function && function->start <= script_offset && script_offset <= function->end);
}

bool usp_v8_function_is_consistent(const struct usp_v8_function *function)
{
    USP_EACH (position, function->positions)
        if (position->inlining != USP_V8_NO_POSITION ||
            !usp_v8_function_holds(function, position->script_offset))
            return false;
    return true;
}

static uint64_t scope_item(const struct usp_v8 *v8, uint64_t scope, int64_t index)
{
    return usp_v8_field(v8, scope, (1 + index) * USP_V8_WORD);
}

/* After its locals, a function's ScopeInfo has: its name, a slot, its inferred name, its start. */
static void read_scope(const struct usp_v8 *v8, uint64_t scope, struct usp_v8_function *function)
{
    const struct usp_v8_layout *layout = &v8->layout;
    int64_t count = usp_v8_small_integer(scope_item(v8, scope, layout->scope_local_count_index));
    int64_t index =
        layout->scope_first_local_index + (count > MOST_LISTED_LOCALS ? 1 : count) + count;
    function->name = usp_v8_text(v8, scope_item(v8, scope, index));
    if (!function->name || !*function->name)
        function->name = usp_v8_text(v8, scope_item(v8, scope, index + 2));
    index = layout->scope_first_local_index > LEADING_POSITIONS_INDEX ? LEADING_POSITIONS_INDEX
                                                                      : index + 3;
    function->start = usp_v8_small_integer(scope_item(v8, scope, index));
    function->end = usp_v8_small_integer(scope_item(v8, scope, index + 1));
}

static bool read_name(const struct usp_v8 *v8, struct usp_v8_function *function)
{
    const struct usp_v8_config *config = &v8->layout.config;
    uint64_t name = usp_v8_field(v8, function->shared, config->shared_name);
    uint64_t flags = usp_v8_field(v8, function->shared, config->shared_flags);
    bool is_top_level = !(flags >> 32);
    if (usp_v8_type(v8, name) != v8->layout.scope_type)
        function->name = usp_v8_text(v8, name);
    else if (!is_top_level)
        read_scope(v8, name, function);
    /* From V8 12, these two kinds of function share the scope of their class. */
    int initializer = (int)(flags % FUNCTION_KINDS) - FIRST_INITIALIZER_KIND;
    if (initializer >= 0 && !v8->layout.is_known)
        return false; /* no check shows what these kinds mean in this release */
    if (initializer >= 0)
        function->name = usp_frame_infos_text(v8->runtime->infos,
                                              initializer < v8->layout.release.initializer_kinds
                                                  ? "<instance_members_initializer>"
                                                  : "<static_initializer>");
    if (!function->name || !*function->name)
        function->name = usp_frame_infos_text(v8->runtime->infos, "(anonymous)");
    return usp_v8_field(v8, function->shared, config->shared_name) == name;
}

static bool is_there(struct usp_v8 *v8, uint64_t shared, uint32_t fingerprint)
{
    return usp_v8_type(v8, shared) == v8->layout.shared_type &&
           usp_v8_fingerprint(&v8->reader.capturer, shared) == fingerprint;
}

static bool read_function(struct usp_v8 *v8, struct usp_v8_function *function)
{
    const struct usp_v8_layout *layout = &v8->layout;
    uint64_t shared = function->shared;
    struct usp_v8_function again = *function;
    if (!is_there(v8, shared, function->fingerprint) || !read_name(v8, function))
        return false;
    uint64_t script = usp_v8_field(v8, shared, layout->config.shared_script);
    if (usp_v8_type(v8, script) == layout->debug_info_type)
        script = usp_v8_field(v8, script, DEBUG_INFO_SCRIPT);
    if (usp_v8_type(v8, script) == layout->script_type &&
        !(function->script = script_at(v8, script)))
        return false;
    function->bytecode = usp_v8_bytecode_in(v8, usp_v8_field(v8, shared, SHARED_DATA));
    function->positions = usp_v8_bytecode_positions(v8, function->bytecode);
    if (!layout->is_known && !usp_v8_function_is_consistent(function))
        arrfree(function->positions);
    /* The collector may have moved any of these objects while they were being read. */
    return read_name(v8, &again) && again.name == function->name &&
           is_there(v8, shared, function->fingerprint);
}

struct usp_v8_function *usp_v8_function(struct usp_v8 *v8, uint64_t shared, uint32_t fingerprint)
{
    struct usp_v8_key key = {shared, fingerprint};
    struct usp_v8_function *known = hmget(v8->functions, key);
    if (known || !fingerprint)
        return known;
    struct usp_v8_function function = {
        .fingerprint = fingerprint, .end = INT32_MAX, .shared = shared};
    if (!read_function(v8, &function)) {
        arrfree(function.positions);
        return NULL;
    }
    known = memcpy(USP_NEW(struct usp_v8_function), &function, sizeof function);
    hmput(v8->functions, key, known);
    v8->kept_size += sizeof function + arrlenu(function.positions) * sizeof *function.positions;
    return known;
}

struct usp_v8_function *usp_v8_function_at(struct usp_v8 *v8, uint64_t shared)
{
    return usp_v8_is_object(shared)
               ? usp_v8_function(v8, shared, usp_v8_fingerprint(&v8->reader.capturer, shared))
               : NULL;
}

void usp_v8_functions_drop(struct usp_v8 *v8)
{
    for (size_t i = 0; i < hmlenu(v8->functions); i++) {
        arrfree(v8->functions[i].value->positions);
        free(v8->functions[i].value);
    }
    for (size_t i = 0; i < hmlenu(v8->scripts); i++) {
        arrfree(v8->scripts[i].value->line_starts);
        free(v8->scripts[i].value);
    }
    hmfree(v8->functions);
    hmfree(v8->scripts);
}

struct usp_frame_info usp_v8_function_info(const struct usp_v8_function *function,
                                           int32_t script_offset)
{
    struct usp_frame_info info = {.function = function->name,
                                  .kind = &usp_standard_kinds[USP_KIND_JS]};
    const struct usp_v8_script *script = function->script;
    if (!script)
        return info;
    info.file = script->name;
    info.traits.is_approximate = script_offset < 0;
    const uint64_t *start = USP_FLOOR(
        script->line_starts, (uint32_t)(script_offset < 0 ? function->start : script_offset));
    int64_t line = start ? script->first_line + (start - script->line_starts) : 0;
    info.line = (uint32_t)USP_MAX(line, 0);
    return info;
}
