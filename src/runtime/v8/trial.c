/*
 * A script's source is the witness. Where it reads `function NAME(`, the function that starts there
 * must have that name. That holds only if strings, scripts, scopes and functions are all read
 * rightly. A table of positions is read rightly if it ends at its function's last bytecode.
 */
#include "runtime/v8/trial.h"

#include "runtime/text.h"
#include "runtime/v8/heap.h"

#include <ctype.h>

enum {
    MOST_FRAMES = 4096,
    MOST_SCRIPTS = 8,
    MOST_FUNCTIONS = 512, /* of each script */
    LONGEST_SOURCE = 1 << 20,
    FIELDS_AFTER_ID = 8, /* among which a script has the list of its functions */
    MOST_FLAG_BITS = 4,
    ENOUGH = 4,           /* this many functions decide a question */
    MOST_WALKS = 1 << 10, /* after which a trial that lacks evidence has failed */
};

struct evidence {
    uint64_t ids[MOST_SCRIPTS]; /* of the scripts that have been examined */
    size_t script_count;
    unsigned right_names;
    unsigned wrong_names;
    unsigned bytecode_count;
    unsigned fitting_tables[MOST_FLAG_BITS + 1]; /* by the number of flag bits that is assumed */
};

static bool spells(const uint16_t *units, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (units[i] != (uint8_t)text[i])
            return false;
    return true;
}

static void examine_name(const struct usp_v8_function *function, const uint16_t *source,
                         struct evidence *evidence)
{
    static const char keyword[] = "function ";
    const size_t keyword_length = sizeof keyword - 1;
    if (function->start < 0 || function->end <= function->start || function->end > arrlen(source) ||
        source[function->start] != '(')
        return;
    size_t end = (size_t)function->start;
    size_t start = end;
    while (start && end - start < USP_LONGEST_NAME && source[start - 1] <= 'z' &&
           (isalnum(source[start - 1]) || source[start - 1] == '_'))
        start--;
    if (start == end || start < keyword_length ||
        !spells(source + start - keyword_length, keyword, keyword_length))
        return;
    bool is_right = strlen(function->name) == end - start &&
                    spells(source + start, function->name, end - start) &&
                    source[function->end - 1] == '}';
    evidence->right_names += is_right;
    evidence->wrong_names += !is_right;
}

/* Most functions end with a Return, which is one byte long and has a position. */
static void examine_positions(const struct usp_v8 *v8, struct usp_v8_function function,
                              struct evidence *evidence)
{
    const struct usp_v8_layout *layout = &v8->layout;
    int64_t size = usp_v8_small_integer(usp_v8_field(v8, function.bytecode, layout->array_length));
    uint64_t table = usp_v8_field(v8, function.bytecode, layout->bytecode_positions);
    evidence->bytecode_count++;
    for (unsigned bits = 1; bits <= MOST_FLAG_BITS; bits++) {
        function.positions = usp_v8_positions(v8, table, bits);
        evidence->fitting_tables[bits] += arrlenu(function.positions) > 1 &&
                                          arrlast(function.positions).start + 1 == (uint64_t)size &&
                                          usp_v8_function_is_consistent(&function);
        arrfree(function.positions);
    }
}

/* The list is the field that has this function at the function's own number. */
static uint64_t functions_of(const struct usp_v8 *v8, uint64_t script, uint64_t shared)
{
    const struct usp_v8_config *config = &v8->layout.config;
    int32_t number = (int32_t)(usp_v8_field(v8, shared, config->shared_flags) >> 32);
    for (int field = 1; field <= FIELDS_AFTER_ID; field++) {
        uint64_t list = usp_v8_field(v8, script, config->script_id + field * USP_V8_WORD);
        if (usp_v8_item(v8, list, number) == shared)
            return list;
    }
    return 0;
}

static void examine_script_of(struct usp_v8 *v8, uint64_t shared, struct evidence *evidence)
{
    const struct usp_v8_layout *layout = &v8->layout;
    uint64_t script = usp_v8_field(v8, shared, layout->config.shared_script);
    uint64_t id = usp_v8_field(v8, script, layout->config.script_id);
    if (usp_v8_type(v8, script) != layout->script_type || !id || (uint32_t)id)
        return;
    for (size_t i = 0; i < evidence->script_count; i++)
        if (evidence->ids[i] == id)
            return;
    evidence->ids[evidence->script_count++] = id;
    uint64_t list = functions_of(v8, script, shared);
    uint16_t *source = NULL;
    if (list && usp_v8_units(v8, usp_v8_field(v8, script, layout->script_source), LONGEST_SOURCE,
                             &source)) {
        int32_t count = usp_v8_small_integer(usp_v8_field(v8, list, layout->array_length));
        for (int32_t number = 1; number < USP_MIN(count, MOST_FUNCTIONS); number++) {
            const struct usp_v8_function *function =
                usp_v8_function_at(v8, usp_v8_item(v8, list, number));
            if (function)
                examine_name(function, source, evidence);
            if (function && function->bytecode)
                examine_positions(v8, *function, evidence);
        }
    }
    arrfree(source);
}

static struct evidence gather(const struct usp_v8_walk *walk, uint64_t fp)
{
    struct usp_v8 *v8 = walk->v8;
    const struct usp_memory *stack = &walk->snapshot->memory;
    struct evidence evidence = {0};
    for (size_t i = 0; i < MOST_FRAMES && evidence.script_count < MOST_SCRIPTS; i++) {
        uint64_t function = 0;
        uint64_t next = 0;
        usp_memory_read(stack, fp + (uint64_t)USP_V8_FUNCTION_SLOT, USP_V8_WORD, &function);
        usp_memory_read(stack, fp, USP_V8_WORD, &next);
        uint64_t shared = usp_v8_field(v8, function, v8->layout.config.function_shared);
        if (usp_v8_type(v8, shared) == v8->layout.shared_type)
            examine_script_of(v8, shared, &evidence);
        if (next <= fp)
            break;
        fp = next;
    }
    return evidence;
}

/* Returns the number of flag bits with which most tables fit their functions, or 0. */
static uint8_t flag_bits_by(const struct evidence *evidence)
{
    for (unsigned bits = 1; bits <= MOST_FLAG_BITS; bits++)
        if (evidence->fitting_tables[bits] >= USP_MAX(evidence->bytecode_count / 2 + 1, ENOUGH))
            return (uint8_t)bits;
    return 0;
}

static void announce(struct usp_v8 *v8, const struct evidence *evidence)
{
    struct usp_runtime *runtime = v8->runtime;
    const struct usp_v8_release *release = &v8->layout.release;
    free(runtime->warning);
    runtime->warning = NULL;
    if (v8->standing == USP_V8_REFUSED)
        return usp_runtime_warn(
            runtime, "its V8 %d.%d is not a known release, and %s", release->major, release->minor,
            evidence->wrong_names ? "the names that were read from it differ from their source"
                                  : "too few of its functions could be found in their source");
    const char *outcome =
        v8->standing == USP_V8_ON_TRIAL ? "JavaScript frames are unknown until enough of its "
                                          "functions are found in their source"
        : release->position_flag_bits
            ? "its layout was checked against the process; code whose tables could not be, such as "
              "Maglev's, has approximate lines and lacks inlined calls"
            : "its names were checked against the process; its tables could not be, so lines are "
              "approximate and inlined calls are missing";
    runtime->warning = usp_format("V8 %d.%d in %s is not a known release: %s", release->major,
                                  release->minor, runtime->file->module->identity.path, outcome);
}

void usp_v8_trial_continue(const struct usp_v8_walk *walk, uint64_t fp)
{
    struct usp_v8 *v8 = walk->v8;
    /* Gathering takes milliseconds, so it is repeated ever more rarely. */
    unsigned count = ++v8->trial_walk_count;
    if (count & (count - 1))
        return;
    struct evidence evidence = gather(walk, fp);
    usp_v8_codes_drop(v8);
    usp_v8_functions_drop(v8);
    /* A few wrong names decide nothing, since the collector may have torn those reads. */
    if (evidence.right_names >= ENOUGH && !evidence.wrong_names) {
        v8->standing = USP_V8_PASSED;
        v8->layout.release.position_flag_bits = flag_bits_by(&evidence);
    } else if (evidence.wrong_names >= ENOUGH || count == MOST_WALKS) {
        v8->standing = USP_V8_REFUSED;
    }
    announce(v8, &evidence);
}
