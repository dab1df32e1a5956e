#include "verify_printer.h"

#include "base/alloc.h"
#include "profile/escape.h"

#include <inttypes.h>

enum {
    MOST_FUNCTIONS = 30,
    MOST_FAULTS = 20
};

static const char *const view_names[] = {[USP_VIEW_LIVE] = "live", [USP_VIEW_SAMPLE] = "sample"};
static const char *const fault_names[] = {
    [USP_EXACT] = "mended", [USP_SHORT] = "short", [USP_WRONG] = "wrong"};

/* Rounded so that only all is 100% and only none is 0%. */
static void print_share(uint64_t part, uint64_t whole, FILE *out)
{
    enum {
        ALL = 10000
    };
    uint64_t share = (part * ALL + whole / 2) / whole;
    share = USP_MIN(USP_MAX(share, part > 0), ALL - (uint64_t)(part < whole));
    fprintf(out, " %4" PRIu64 ".%02" PRIu64 "%%", share / 100, share % 100);
}

static void print_heading(const char *subject, FILE *out)
{
    fprintf(out, "\n%12s  %-27s %s\n%12s", "", "------- live memory ------",
            "------- sample only ------", "instructions");
    for (size_t view = 0; view < USP_VIEW_COUNT; view++)
        fprintf(out, " %9s %8s %8s", "exact", "short", "wrong");
    fprintf(out, "  %s\n", subject);
}

static void print_shares(const struct usp_group *group, FILE *out)
{
    fprintf(out, "%12" PRIu64, group->count);
    for (size_t view = 0; view < USP_VIEW_COUNT; view++) {
        fputc(' ', out);
        for (size_t outcome = 0; outcome < USP_OUTCOME_COUNT; outcome++)
            print_share(group->scores[view].outcomes[outcome], group->count, out);
    }
    fputs("  ", out);
}

static void print_function(const char *function, struct usp_place place, FILE *out)
{
    usp_print_text(function ? function : "code", out);
    fputs(" in ", out);
    usp_print_text(basename(usp_place_module(place)), out);
}

static void print_rest(size_t count, const char *what, FILE *out)
{
    if (count)
        fprintf(out, "... and %zu more %s, which --all lists\n", count, what);
}

static void print_groups(const struct usp_scoreboard *board, bool all, FILE *out)
{
    print_heading("module", out);
    print_shares(&board->total, out);
    fputs("(all)\n", out);
    USP_EACH (module, board->modules) {
        print_shares(module, out);
        usp_print_text(usp_place_module(module->place), out);
        fputc('\n', out);
    }
    size_t shown = 0;
    print_heading("function", out);
    USP_EACH (function, board->functions) {
        if (!all && shown == MOST_FUNCTIONS)
            break;
        print_shares(function, out);
        print_function(function->function, function->place, out);
        fputc('\n', out);
        shown++;
    }
    print_rest(arrlenu(board->functions) - shown, "functions, none of them worse", out);
}

static void print_rule(const char *label, const struct usp_rule_text *rule,
                       const char *lost_register, const char *lost_rule, FILE *out)
{
    fprintf(out, "    %-6s cfa %s, fp %s, ra %s", label, rule->cfa, rule->fp, rule->ra);
    if (*lost_register)
        fprintf(out, ", %s %s", lost_register, lost_rule);
}

static void print_fault(const struct usp_fault *fault, const struct usp_fault_names *names,
                        FILE *out)
{
    fprintf(out, "\n%s at 0x%" PRIx64 ", ", fault_names[fault->outcome], fault->place.address);
    print_function(names->function, fault->place, out);
    if (names->line) {
        fputs(", ", out);
        usp_print_text(names->line, out);
    }
    fputc('\n', out);
    if (fault->has_rule) {
        print_rule("used", &fault->used, fault->lost_register, fault->lost_register_used, out);
        fprintf(out, " (%s)\n", usp_via_name(fault->via));
    }
    print_rule("right", &fault->right, fault->lost_register, fault->lost_register_right, out);
    fprintf(out, "\n    %" PRIu64 " %s in %s%s; first with the PC at 0x%" PRIx64 ", ", fault->count,
            fault->count == 1 ? "stack ends" : "stacks end", usp_end_name(fault->end),
            fault->views == USP_BIT(USP_VIEW_SAMPLE) ? ", from samples only"
            : fault->views == USP_BIT(USP_VIEW_LIVE) ? ", from live memory only"
                                                     : "",
            fault->first_seen_at.address);
    print_function(names->first_seen_in, fault->first_seen_at, out);
    fputc('\n', out);
}

void print_findings_text(const struct usp_findings *findings, const struct usp_scoreboard *board,
                         bool all, FILE *out)
{
    fprintf(out, "Checked the stack at %" PRIu64 " distinct instructions, in %" PRIu64 " steps.\n",
            board->total.count, findings->step_count);
    for (size_t view = 0; view < USP_VIEW_COUNT; view++) {
        const struct usp_score *score = &board->total.scores[view];
        fprintf(out,
                "%-7s %" PRIu64 " exact (%" PRIu64 " mended), %" PRIu64 " short, %" PRIu64
                " wrong (%" PRIu64 " called root, %" PRIu64 " with an invented frame)\n",
                view_names[view], score->outcomes[USP_EXACT], score->mended,
                score->outcomes[USP_SHORT], score->outcomes[USP_WRONG], score->false_roots,
                score->invented);
    }
    print_groups(board, all, out);
    size_t count = arrlenu(findings->faults);
    size_t shown = all ? count : USP_MIN(count, MOST_FAULTS);
    for (size_t i = 0; i < shown; i++)
        print_fault(&findings->faults[i], &board->fault_names[i], out);
    print_rest(count - shown, "faults", out);
}

static json_t *text_or_null(const char *text)
{
    return text ? usp_json_text(text) : NULL;
}

static json_t *address_text(uint64_t address)
{
    return json_sprintf("0x%" PRIx64, address);
}

static void print_line(json_t *object, FILE *out)
{
    json_dumpf(object, out, JSON_ENSURE_ASCII);
    fputc('\n', out);
    json_decref(object);
}

static json_t *group_object(const char *type, const struct usp_group *group, bool has_module)
{
    json_t *object =
        json_pack("{ssso*so*sI}", "type", type, "module",
                  text_or_null(has_module ? usp_place_module(group->place) : NULL), "function",
                  text_or_null(group->function), "instructions", (json_int_t)group->count);
    for (size_t view = 0; view < USP_VIEW_COUNT; view++) {
        const struct usp_score *score = &group->scores[view];
        json_object_set_new(
            object, view_names[view],
            json_pack("{sIsIsIsIsIsI}", "exact", (json_int_t)score->outcomes[USP_EXACT], "short",
                      (json_int_t)score->outcomes[USP_SHORT], "wrong",
                      (json_int_t)score->outcomes[USP_WRONG], "false_root",
                      (json_int_t)score->false_roots, "invented", (json_int_t)score->invented,
                      "mended", (json_int_t)score->mended));
    }
    return object;
}

static json_t *rule_object(const struct usp_rule_text *rule, const char *lost_register,
                           const char *lost_rule)
{
    json_t *object = json_pack("{ssssss}", "cfa", rule->cfa, "fp", rule->fp, "ra", rule->ra);
    if (*lost_register)
        json_object_set_new(object, lost_register, json_string(lost_rule));
    return object;
}

static json_t *place_object(struct usp_place place, const char *function)
{
    return json_pack("{sososo*}", "module", usp_json_text(usp_place_module(place)), "address",
                     address_text(place.address), "function", text_or_null(function));
}

static json_t *fault_object(const struct usp_fault *fault, const struct usp_fault_names *names)
{
    json_t *object = json_pack("{ssss}", "type", "fault", "outcome", fault_names[fault->outcome]);
    json_t *views = json_array();
    USP_EACH_BIT (view, fault->views)
        json_array_append_new(views, json_string(view_names[view]));
    json_t *used = fault->has_rule
                       ? rule_object(&fault->used, fault->lost_register, fault->lost_register_used)
                       : NULL;
    json_object_update_new(object, place_object(fault->place, names->function));
    json_object_update_new(
        object,
        json_pack("{so*ss*so*sosssIsoso}", "source", text_or_null(names->line), "via",
                  used ? usp_via_name(fault->via) : NULL, "used", used, "right",
                  rule_object(&fault->right, fault->lost_register, fault->lost_register_right),
                  "end", usp_end_name(fault->end), "instructions", (json_int_t)fault->count,
                  "views", views, "first_seen_at",
                  place_object(fault->first_seen_at, names->first_seen_in)));
    return object;
}

void print_findings_jsonl(const struct usp_findings *findings, const struct usp_scoreboard *board,
                          FILE *out)
{
    json_t *total = group_object("total", &board->total, false);
    json_object_set_new(total, "steps", json_integer((json_int_t)findings->step_count));
    print_line(total, out);
    USP_EACH (module, board->modules)
        print_line(group_object("module", module, true), out);
    USP_EACH (function, board->functions)
        print_line(group_object("function", function, true), out);
    for (size_t i = 0; i < arrlenu(findings->faults); i++)
        print_line(fault_object(&findings->faults[i], &board->fault_names[i]), out);
}
