#include "export/view.h"

#include "export/export.h"
#include "profile/amount.h"
#include "profile/escape.h"
#include "profile/losses.h"

#include <inttypes.h>

enum {
    AMOUNT_WIDTH = 8,
    MOST_EVENTS = 256, /* each costs a pass over the profile */
};

static const struct usp_view views[] = {
    {"top", usp_view_top, .rows = 25},
    {"tree", usp_view_tree, .rows = SIZE_MAX, .threshold = 1},
    {"callers", usp_view_callers, .rows = 50, .threshold = 0.5, .needs_function = true},
    {"callees", usp_view_callees, .rows = 50, .threshold = 0.5, .needs_function = true},
    {"lines", usp_view_lines, .rows = 25},
    {"waits", usp_view_waits, .rows = 15, .threshold = 0.5},
    {"threads", usp_view_threads, .rows = 50},
};

const struct usp_view *usp_view_named(const char *name)
{
    for (size_t i = 0; i < USP_COUNT(views); i++)
        if (!strcmp(views[i].name, name))
            return &views[i];
    return NULL;
}

char *usp_view_names(void)
{
    char *text;
    size_t size;
    FILE *out = usp_allocated(open_memstream(&text, &size));
    for (size_t i = 0; i < USP_COUNT(views); i++)
        fprintf(out, "%s%s", usp_list_separator(i, USP_COUNT(views)), views[i].name);
    fclose(out);
    return usp_allocated(text);
}

void usp_view_print_rest(size_t count, const char *noun, FILE *out)
{
    if (count)
        fprintf(out, "(%zu more %s%s; see --limit and --threshold)\n", count, noun,
                usp_plural(count));
}

/* Periodic samples whose periods are unknown weigh 1 each, which is no time. */
static bool shows_weights(const struct usp_view_event *event)
{
    return !usp_value_is_periodic(event->type) ||
           (usp_value_has_unit(event->type, USP_UNIT_NANOSECONDS) && event->weight > event->count);
}

static const char *weight_heading(const struct usp_view_event *event)
{
    const struct usp_value_type *type = event->type;
    bool is_wordy =
        strlen(type->verb) > AMOUNT_WIDTH && usp_value_has_unit(type, USP_UNIT_NANOSECONDS);
    return usp_value_is_periodic(type) || is_wordy ? "time" : type->verb;
}

static int weight_width(const struct usp_view_event *event)
{
    return (int)USP_MAX(strlen(weight_heading(event)), AMOUNT_WIDTH);
}

void usp_view_print_amount_heading(const struct usp_view_event *event, FILE *out)
{
    if (usp_value_is_periodic(event->type))
        fprintf(out, " %*s", AMOUNT_WIDTH, "samples");
    if (shows_weights(event))
        fprintf(out, " %*s", weight_width(event), weight_heading(event));
}

void usp_view_print_amount(const struct usp_view_event *event, uint64_t count, uint64_t weight,
                           FILE *out)
{
    if (usp_value_is_periodic(event->type))
        fprintf(out, " %*" PRIu64, AMOUNT_WIDTH, count);
    if (shows_weights(event))
        fprintf(out, " %*s", weight_width(event), usp_amount_of(event->type, weight).text);
}

static void print_notes(const struct usp_profile *profile, FILE *out)
{
    USP_AUTO_FREE char *losses = usp_losses_text(profile, "Note: ");
    fputs(losses, out);
    if (profile->filters) {
        fputs("Filtered by: ", out);
        usp_print_text(profile->strings[profile->filters], out);
        fputc('\n', out);
    }
    if (*losses || profile->filters)
        fputc('\n', out);
}

static void print_heading(const struct usp_view_event *event, FILE *out)
{
    fputs("Event ", out);
    usp_print_text(*event->type->event ? event->type->event : "(unnamed)", out);
    struct usp_amount amount = usp_amount_of(event->type, event->weight);
    if (!usp_value_is_periodic(event->type))
        fprintf(out, ": %s %s\n\n", amount.text, event->type->verb);
    else
        fprintf(out, ": %" PRIu64 " sample%s%s%s\n\n", event->count, usp_plural(event->count),
                shows_weights(event) ? ", " : "", shows_weights(event) ? amount.text : "");
}

/* Returns the events that have samples, in the order of their first traces. An stb_ds array. */
static struct usp_view_event *events_of(const struct usp_profile *profile)
{
    struct usp_view_event *events = NULL;
    USP_AUTO_FREE size_t *numbers = usp_zalloc(arrlenu(profile->value_types), sizeof *numbers);
    USP_EACH (trace, profile->traces) {
        if (!trace->count)
            continue;
        if (!events || !numbers[trace->type]) {
            arrput(events, (struct usp_view_event){.type = &profile->value_types[trace->type]});
            numbers[trace->type] = arrlenu(events);
        }
        struct usp_view_event *event = &events[numbers[trace->type] - 1];
        event->count += trace->count;
        event->weight = usp_add_weights(event->weight, trace->weight);
    }
    return events;
}

static void write_each_event(struct usp_profile *profile, const struct usp_view_event *events,
                             const struct usp_view *view, const struct usp_view_options *options,
                             FILE *out)
{
    struct usp_trace *all = profile->traces;
    profile->traces = NULL;
    for (size_t i = 0; i < USP_MIN(arrlenu(events), MOST_EVENTS); i++) {
        USP_CLEAR(profile->traces);
        USP_EACH (trace, all) {
            arrput(profile->traces, *trace);
            if (&profile->value_types[trace->type] != events[i].type)
                arrlast(profile->traces).count = arrlast(profile->traces).weight = 0;
        }
        fputs(i ? "\n" : "", out);
        print_heading(&events[i], out);
        view->write(profile, &events[i], options, out);
    }
    if (arrlenu(events) > MOST_EVENTS)
        fprintf(out, "\n(%zu more events; choose one with --event)\n",
                arrlenu(events) - MOST_EVENTS);
    arrfree(profile->traces);
    profile->traces = all;
}

void usp_write_view(struct usp_profile *profile, const struct usp_view *view,
                    const struct usp_view_options *options, FILE *out)
{
    print_notes(profile, out);
    usp_note_weighted_shares(profile);
    struct usp_view_event *events = events_of(profile);
    if (arrlenu(events) == 1)
        view->write(profile, events, options, out);
    else
        write_each_event(profile, events, view, options, out);
    arrfree(events);
}

void usp_write_text(struct usp_profile *profile, FILE *out)
{
    struct usp_view_options options = {.rows = views->rows, .threshold = views->threshold};
    usp_write_view(profile, views, &options, out);
}
