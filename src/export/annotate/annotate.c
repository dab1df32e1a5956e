#include "export/annotate/annotate.h"

#include "export/annotate/code.h"

enum {
    MOST_NAMED = 20 /* of the matches that are not annotated */
};

/* As a view, it gets the notes and headings of a text report, and one event at a time. */
struct annotation {
    struct usp_view_options view; /* first, so that the view's writer can find the rest */
    struct usp_annotate_options options;
    const struct usp_functions *functions;
    struct usp_sources *sources;
};

struct match {
    uint64_t weight;
    uint32_t function;
};

static int hottest_first(const void *left, const void *right)
{
    const struct match *a = left;
    const struct match *b = right;
    return USP_ORDER(b->weight, a->weight) ?: USP_ORDER(a->function, b->function);
}

/* Returns an stb_ds array of the functions that have samples of this event. */
static struct match *rank(const struct usp_profile *profile, const struct usp_functions *functions)
{
    struct match *matches = NULL;
    USP_AUTO_FREE struct usp_sums *tallies = usp_tally_functions(profile, functions);
    for (uint32_t i = 0; i < arrlenu(functions->all); i++)
        if (tallies[i].count)
            arrput(matches, ((struct match){tallies[i].weight, i}));
    USP_SORT(matches, hottest_first);
    return matches;
}

static void print_title(const struct usp_listing *listing)
{
    const char **strings = listing->profile->strings;
    const struct usp_profile_function *function = listing->function;
    const struct usp_sums *whole = &listing->tally.whole;
    usp_listing_say(listing, "%s%s%s%s%s", strings[function->name], function->file ? " at " : "",
                    strings[function->file], function->module_path ? " in " : "",
                    basename(strings[function->module_path]));
    usp_listing_print_heading(listing, "of the profile; the shares below are of this function");
    fprintf(listing->out, "%6.1f%% %6.1f%%", usp_view_percent(listing->event, whole->self_weight),
            usp_view_percent(listing->event, whole->weight));
    usp_view_print_amount(listing->event, whole->count, whole->weight, listing->out);
    fputc('\n', listing->out);
}

static void annotate(struct usp_listing listing, const struct usp_functions *functions,
                     uint32_t index)
{
    listing.function = &functions->all[index];
    listing.tally = usp_tally_function(listing.profile, functions, index);
    struct usp_function_code code;
    usp_code_read(&code, &listing);
    print_title(&listing);
    usp_list_source(&listing, code.lines);
    if (!listing.options->omits_instructions)
        usp_list_code(&listing, &code);
    usp_code_deinit(&code);
    usp_function_tally_deinit(&listing.tally);
}

static void name_the_rest(const struct usp_listing *listing, const struct usp_functions *functions,
                          const struct match *matches, size_t count)
{
    fprintf(listing->out, "\n%zu more function%s; see --limit:\n", count,
            count == 1 ? " matches" : "s match");
    for (size_t i = 0; i < USP_MIN(count, MOST_NAMED); i++) {
        const char **strings = listing->profile->strings;
        const struct usp_profile_function *function = &functions->all[matches[i].function];
        usp_id path = function->file ?: function->module_path;
        usp_listing_say(
            listing, "%6.1f%%  %s%s%s%s", usp_view_percent(listing->event, matches[i].weight),
            strings[function->name], path ? " (" : "", basename(strings[path]), path ? ")" : "");
    }
}

static void write_event(struct usp_profile *profile, const struct usp_view_event *event,
                        const struct usp_view_options *options, FILE *out)
{
    const struct annotation *annotation = (const struct annotation *)options;
    struct usp_listing listing = {profile,
                                  annotation->sources,
                                  &annotation->options,
                                  event,
                                  .amount_width = usp_listing_amount_width(event),
                                  .out = out};
    struct match *matches = rank(profile, annotation->functions);
    size_t count = USP_MIN(arrlenu(matches), annotation->options.most_functions);
    if (!matches)
        fputs("The function has no samples of this event.\n", out);
    for (size_t i = 0; i < count; i++) {
        fputs(i ? "\n\n" : "", out);
        annotate(listing, annotation->functions, matches[i].function);
    }
    if (count < arrlenu(matches))
        name_the_rest(&listing, annotation->functions, matches + count, arrlenu(matches) - count);
    arrfree(matches);
}

void usp_write_annotation(struct usp_profile *profile, const struct usp_functions *functions,
                          struct usp_sources *sources, struct usp_annotate_options options,
                          FILE *out)
{
    static const struct usp_view view = {.name = "annotate", .write = write_event};
    struct annotation annotation = {.options = options, .functions = functions, .sources = sources};
    usp_write_view(profile, &view, &annotation.view, out);
}
