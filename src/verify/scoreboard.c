/* Sums the findings up by module and by function, names them, and puts the worst first. */
#include "verify/findings.h"

#include "base/alloc.h"
#include "symbol/symbolizer.h"

#include <inttypes.h>

/* How many walks, of both views, were not exact or had to be mended. */
static uint64_t flaws_of(const struct usp_group *group)
{
    uint64_t flaws = 0;
    for (size_t view = 0; view < USP_VIEW_COUNT; view++)
        flaws +=
            group->count - group->scores[view].outcomes[USP_EXACT] + group->scores[view].mended;
    return flaws;
}

static int order_places(struct usp_place a, struct usp_place b)
{
    int order = strcmp(usp_place_module(a), usp_place_module(b));
    if (!order)
        order = USP_ORDER((uintptr_t)a.module, (uintptr_t)b.module);
    return order ? order : USP_ORDER(a.address, b.address);
}

static int compare_instructions(const void *a, const void *b)
{
    return order_places(((const struct usp_judged_instruction *)a)->place,
                        ((const struct usp_judged_instruction *)b)->place);
}

static int compare_groups(const void *left, const void *right)
{
    const struct usp_group *a = left;
    const struct usp_group *b = right;
    int order = USP_ORDER(flaws_of(b), flaws_of(a));
    if (!order)
        order = USP_ORDER(b->count, a->count);
    return order ? order : order_places(a->place, b->place);
}

static int compare_faults(const void *left, const void *right)
{
    static const int ranks[] = {[USP_WRONG] = 0, [USP_EXACT] = 1, [USP_SHORT] = 2};
    const struct usp_fault *a = left;
    const struct usp_fault *b = right;
    int order = USP_ORDER(ranks[a->outcome], ranks[b->outcome]);
    if (!order)
        order = USP_ORDER(b->count, a->count);
    return order ? order : order_places(a->place, b->place);
}

struct symbolizers {
    struct {
        struct usp_module *key;
        struct usp_symbolizer *value;
    } * by_module;
    bool lines;
};

static void symbolizers_deinit(struct symbolizers *symbolizers)
{
    for (size_t i = 0; i < hmlenu(symbolizers->by_module); i++)
        usp_symbolizer_destroy(symbolizers->by_module[i].value);
    hmfree(symbolizers->by_module);
}

/* Code with no name goes by where its function starts. */
static char *name_of(struct symbolizers *symbolizers, struct usp_place place, char **line)
{
    struct usp_module *module = place.module;
    if (!module || !module->object)
        return NULL;
    if (hmgeti(symbolizers->by_module, module) < 0) {
        struct usp_symbolizer_options options = {"", module->identity.path,
                                                 .lines = symbolizers->lines};
        hmput(symbolizers->by_module, module, usp_symbolizer_create(module->object, &options));
    }
    struct usp_symbol symbols[USP_MAX_INLINED];
    size_t count = usp_symbolize(hmget(symbolizers->by_module, module), place.address, symbols);
    if (line && count && symbols[0].file)
        *line = usp_format("%s:%" PRIu32, symbols[0].file, symbols[0].line);
    if (count && symbols[count - 1].function)
        return usp_strdup(symbols[count - 1].function);
    return usp_format("0x%" PRIx64, usp_lazy_table_function(module->table, place.address));
}

static void count_in(struct usp_group *group, const struct usp_judged_instruction *instruction)
{
    group->count++;
    for (size_t view = 0; view < USP_VIEW_COUNT; view++) {
        const struct usp_verdict_on_walk *verdict = &instruction->verdicts[view];
        struct usp_score *score = &group->scores[view];
        score->outcomes[verdict->outcome]++;
        score->false_roots += verdict->false_root;
        score->invented += verdict->invented;
        score->mended += verdict->mended;
    }
}

static void sum_up(struct usp_scoreboard *board, const struct usp_findings *findings)
{
    struct symbolizers symbolizers = {0};
    USP_EACH (instruction, findings->instructions) {
        struct usp_place place = instruction->place;
        char *name = name_of(&symbolizers, place, NULL);
        bool is_new_module =
            !board->modules || arrlast(board->modules).place.module != place.module;
        if (is_new_module)
            arrput(board->modules, ((struct usp_group){.place = place}));
        if (is_new_module || (name && strcmp(name, arrlast(board->functions).function) != 0))
            arrput(board->functions, ((struct usp_group){.place = place, .function = name}));
        else
            free(name);
        count_in(&board->total, instruction);
        count_in(&arrlast(board->modules), instruction);
        count_in(&arrlast(board->functions), instruction);
    }
    symbolizers_deinit(&symbolizers);
}

void usp_scoreboard_init(struct usp_scoreboard *board, struct usp_findings *findings)
{
    *board = (struct usp_scoreboard){0};
    USP_SORT(findings->instructions, compare_instructions);
    USP_SORT(findings->faults, compare_faults);
    hmfree(findings->fault_numbers);
    sum_up(board, findings);
    USP_SORT(board->modules, compare_groups);
    USP_SORT(board->functions, compare_groups);
    struct symbolizers symbolizers = {.lines = true};
    USP_EACH (fault, findings->faults) {
        struct usp_fault_names names = {0};
        names.function = name_of(&symbolizers, fault->place, &names.line);
        names.first_seen_in = name_of(&symbolizers, fault->first_seen_at, NULL);
        arrput(board->fault_names, names);
    }
    symbolizers_deinit(&symbolizers);
}

void usp_scoreboard_deinit(struct usp_scoreboard *board)
{
    USP_EACH (group, board->functions)
        free(group->function);
    USP_EACH (names, board->fault_names) {
        free(names->function);
        free(names->line);
        free(names->first_seen_in);
    }
    arrfree(board->modules);
    arrfree(board->functions);
    arrfree(board->fault_names);
}
