/* Lists the functions whose self and total amounts, or shares, changed most. */
#include "export/comparison_change.h"
#include "export/function_titles.h"

#include <math.h>

enum {
    ROWS = 15,
    DOUBTFUL_ROWS = 5,
};

#define LEAST_POINTS 0.005 /* any less would be printed as 0.00 */
/* A difference within the noise is worth a look from these fractions of the whole and of itself. */
#define LEAST_DOUBTFUL_SHARE 0.01
#define LEAST_DOUBTFUL_CHANGE 0.1

enum topic {
    NOTHING,
    GREW,
    SHRANK,
    NEW,
    GONE,
    DOUBTFUL,
};

struct list {
    const char *heading;
    enum usp_scope scope;
    enum topic topic;
};

struct printer {
    const struct usp_changes *changes;
    char **titles;
    bool needs_blank_line;
    FILE *out;
};

static enum topic topic_of(const struct usp_changes *changes, uint32_t info, enum usp_scope scope)
{
    const struct usp_change *change = &changes->functions[info][scope];
    double size = fabs(usp_difference(change));
    bool grew = usp_difference(change) > 0;
    if (changes->options.compares_shares)
        return size < LEAST_POINTS ? NOTHING : grew ? GREW : SHRANK;
    if (usp_is_significant(change))
        return usp_presence(changes, info) ? (grew ? NEW : GONE) : (grew ? GREW : SHRANK);
    return size >= LEAST_DOUBTFUL_SHARE * usp_whole_change(changes)->before &&
                   size >= LEAST_DOUBTFUL_CHANGE * change->before
               ? DOUBTFUL
               : NOTHING;
}

static void print_heading(struct printer *printer, const char *heading)
{
    fprintf(printer->out, "%s%s\n", printer->needs_blank_line ? "\n" : "", heading);
    printer->needs_blank_line = true;
    if (printer->changes->options.compares_shares)
        fprintf(printer->out, "%8s %8s %8s %4s  %s\n", "change", "before", "after", "", "function");
    else
        fprintf(printer->out, "%9s %8s %9s %9s %9s  %s\n", "change", "", "noise", "before", "after",
                "function");
}

/* From malloc. */
static char *difference_text(const struct usp_changes *changes, const struct usp_change *change)
{
    double difference = usp_difference(change);
    return usp_format("%c%s", difference < 0 ? '-' : '+',
                      usp_change_amount(changes, fabs(difference)).text);
}

static void print_row(const struct printer *printer, uint32_t info, enum usp_scope scope)
{
    const struct usp_changes *changes = printer->changes;
    const struct usp_change *change = &changes->functions[info][scope];
    const char *presence = usp_presence(changes, info);
    if (changes->options.compares_shares) {
        fprintf(printer->out, "%+8.2f %7.2f%% %7.2f%% %4s  %s\n", usp_difference(change),
                change->before, change->after, presence ?: "", printer->titles[info]);
        return;
    }
    USP_AUTO_FREE char *difference = difference_text(changes, change);
    USP_AUTO_FREE char *percent =
        presence || change->before == 0
            ? usp_strdup(presence ?: "")
            : usp_format("%+.1f%%", 100 * usp_difference(change) / change->before);
    fprintf(printer->out, "%9s %8s %9s %9s %9s  %s\n", difference, percent,
            usp_change_amount(changes, change->noise).text,
            usp_change_amount(changes, change->before).text,
            usp_change_amount(changes, change->after).text, printer->titles[info]);
}

/* Returns how many rows the list has. */
static size_t print_list(struct printer *printer, const struct list *list, const uint32_t *ranking)
{
    size_t most = list->topic == DOUBTFUL ? DOUBTFUL_ROWS : ROWS;
    size_t count = 0;
    USP_EACH (info, ranking) {
        if (topic_of(printer->changes, *info, list->scope) != list->topic)
            continue;
        if (!count)
            print_heading(printer, list->heading);
        if (count++ < most)
            print_row(printer, *info, list->scope);
    }
    if (count > most)
        fprintf(printer->out, "and %zu more\n", count - most);
    return count;
}

static size_t print_lists(struct printer *printer, const struct list *lists, size_t list_count)
{
    uint32_t *rankings[USP_SCOPE_COUNT];
    for (int scope = 0; scope < USP_SCOPE_COUNT; scope++)
        rankings[scope] = usp_rank_changes(printer->changes, scope);
    size_t count = 0;
    for (size_t i = 0; i < list_count; i++) {
        if (lists[i].topic == DOUBTFUL && !count)
            fputs("\nNo function changed by more than its noise.\n", printer->out);
        count += print_list(printer, &lists[i], rankings[lists[i].scope]);
    }
    for (int scope = 0; scope < USP_SCOPE_COUNT; scope++)
        arrfree(rankings[scope]);
    return count;
}

static void print_whole(struct printer *printer)
{
    const struct usp_changes *changes = printer->changes;
    const struct usp_change *whole = usp_whole_change(changes);
    const struct usp_value_type *type = &changes->comparison->type;
    USP_AUTO_FREE char *difference = difference_text(changes, whole);
    fprintf(printer->out, "Total %s: %s before, %s after: %s (%+.1f%%), %s the noise of %s\n",
            !strcmp(type->name, "cpu")    ? "CPU time"
            : !strcmp(type->name, "wall") ? "wall time"
            : *type->verb                 ? type->verb
                                          : type->name,
            usp_change_amount(changes, whole->before).text,
            usp_change_amount(changes, whole->after).text, difference,
            100 * usp_difference(whole) / whole->before,
            usp_is_significant(whole) ? "beyond" : "within",
            usp_change_amount(changes, whole->noise).text);
    printer->needs_blank_line = true;
}

void usp_changes_write_text(const struct usp_changes *changes, FILE *out)
{
    static const struct list shares[] = {
        {"Grew in self share", USP_SELF, GREW},
        {"Shrank in self share", USP_SELF, SHRANK},
        {"Grew in total share", USP_TOTAL, GREW},
        {"Shrank in total share", USP_TOTAL, SHRANK},
    };
    static const struct list amounts[] = {
        {"Grew in self amount", USP_SELF, GREW},
        {"Shrank in self amount", USP_SELF, SHRANK},
        {"New, by total amount", USP_TOTAL, NEW},
        {"Gone, by total amount", USP_TOTAL, GONE},
        {"Grew in total amount", USP_TOTAL, GREW},
        {"Shrank in total amount", USP_TOTAL, SHRANK},
        {"Within the noise, by self amount", USP_SELF, DOUBTFUL},
    };
    struct printer printer = {changes, usp_function_titles(changes->comparison->trees), false, out};
    if (!changes->options.compares_shares) {
        print_whole(&printer);
        print_lists(&printer, amounts, USP_COUNT(amounts));
    } else if (!print_lists(&printer, shares, USP_COUNT(shares))) {
        fputs("No function's share changed.\n", out);
    }
    usp_function_titles_free(printer.titles);
}
