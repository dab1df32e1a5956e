/* unspool diff */
#include "heap.h"
#include "output_format.h"
#include "profile_input.h"

#include "export/comparison_change.h"
#include "export/export.h"
#include "export/flame_page.h"
#include "export/flame_svg.h"
#include "profile/escape.h"
#include "profile/kernel_addresses.h"

enum {
    STATUS_REGRESSION = 3,
    LARGEST_PERCENT = 1000000,
};

enum {
    SHARES = FIRST_OTHER_OPTION,
    FAIL_ABOVE,
    NOISE,
    MIN_SHARE,
};

struct request {
    const char *paths[USP_SIDE_COUNT];
    const char *output_path;
    const char *format;
    struct usp_change_options options;
    struct reading reading;
};

static int choose_format(struct request *request)
{
    if (!request->format && !output_ending_is_supported(request->output_path))
        return STATUS_FAILURE;
    if (!request->format) {
        const char *path = request->output_path;
        const struct usp_export *promised = path ? usp_export_for_path(path) : NULL;
        request->format = promised ? promised->name : "text";
    }
    static const char *const formats[] = {"text", "jsonl", "html", "svg"};
    for (size_t i = 0; i < USP_COUNT(formats); i++)
        if (!strcmp(request->format, formats[i]))
            return STATUS_SUCCESS;
    return fail_usage(&verb_diff, "diff writes text, jsonl, html or svg, not '%s'",
                      request->format);
}

static int take_percent(const char *option, double *fraction)
{
    char *end;
    double percent = strtod(optarg, &end);
    *fraction = percent / 100;
    if (end != optarg && (!*end || !strcmp(end, "%")) && percent >= 0 && percent <= LARGEST_PERCENT)
        return STATUS_SUCCESS;
    return fail_usage(&verb_diff, "%s takes a percentage, such as 10 or 2.5, not '%s'", option,
                      optarg);
}

static int take_option(int option, struct request *request)
{
    if (option == 'f')
        request->format = optarg;
    if (option == 'o')
        request->output_path = optarg;
    request->options.compares_shares |= option == SHARES;
    request->options.has_gate |= option == FAIL_ABOVE;
    if (option == FAIL_ABOVE)
        return take_percent("--fail-above", &request->options.fail_above);
    if (option == NOISE)
        return take_percent("--noise", &request->options.machine_noise);
    if (option == MIN_SHARE)
        return take_percent("--min-share", &request->options.least_share);
    return take_reading_option(&verb_diff, option, &request->reading);
}

static int parse_request(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'},
        {"output", required_argument, NULL, 'o'},
        {"shares", no_argument, NULL, SHARES},
        {"fail-above", required_argument, NULL, FAIL_ABOVE},
        {"noise", required_argument, NULL, NOISE},
        {"min-share", required_argument, NULL, MIN_SHARE},
        READING_OPTIONS,
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = next_option(&verb_diff, argc, argv, ":f:o:h", options)) != -1;)
        if (take_option(option, request))
            return STATUS_FAILURE;
    if (argc - optind != USP_SIDE_COUNT)
        return fail_usage(&verb_diff, "diff takes two profiles: BEFORE and AFTER");
    if (!strcmp(argv[optind], "-") && !strcmp(argv[optind + 1], "-"))
        return fail_usage(&verb_diff, "only one profile can come from standard input");
    for (int side = 0; side < USP_SIDE_COUNT; side++) {
        request->paths[side] = argv[optind + side];
        if (check_reading(&request->reading, request->paths[side], request->output_path))
            return STATUS_FAILURE;
    }
    return choose_format(request);
}

/*
 * Returns the profile's only event, which is "" if the input does not name it. Prints an error and
 * returns NULL unless there is exactly one.
 */
static const char *only_event(const struct usp_profile *profile, const char *path)
{
    const char *event = NULL;
    USP_EACH (trace, profile->traces) {
        const char *name = profile->value_types[trace->type].event;
        if (trace->count && event && name != event) {
            usp_say("%s has several events, such as '%s' and '%s'; choose one with --event", path,
                    event, name);
            return NULL;
        }
        if (trace->count)
            event = name;
    }
    if (!event)
        usp_say("%s has no samples, so there is nothing to compare", path);
    return event;
}

/* Machines differ in which of these events they have. perf may add modifiers, as in "cycles:u". */
static bool measures_cpu_time(const char *event)
{
    static const char *const names[] = {"cpu-clock", "cpu-time", "task-clock", "cycles",
                                        "cpu-cycles"};
    size_t length = strcspn(event, ":/");
    for (size_t i = 0; i < USP_COUNT(names); i++)
        if (strlen(names[i]) == length && !strncmp(event, names[i], length))
            return true;
    return false;
}

static int check_events(const struct request *request, struct usp_profile *const *profiles)
{
    const char *const *paths = request->paths;
    const char *before = only_event(profiles[USP_BEFORE], paths[USP_BEFORE]);
    const char *after = before ? only_event(profiles[USP_AFTER], paths[USP_AFTER]) : NULL;
    if (!after)
        return STATUS_FAILURE;
    if (!*before || !*after || !strcmp(before, after) ||
        (measures_cpu_time(before) && measures_cpu_time(after)))
        return STATUS_SUCCESS;
    return fail("%s has samples of '%s' and %s of '%s', which cannot be compared; "
                "record both in the same way",
                paths[USP_BEFORE], before, paths[USP_AFTER], after);
}

/* Returns both summaries, each after `prefix` and the name of its side. From malloc. */
static char *summaries_of(struct usp_profile *const *profiles, const char *prefix,
                          char *(*text_of)(const struct usp_summary *))
{
    char *texts[USP_SIDE_COUNT];
    for (int side = 0; side < USP_SIDE_COUNT; side++) {
        usp_note_weighted_shares(profiles[side]);
        struct usp_summary summary = {0};
        usp_summary_add(&summary, profiles[side]);
        texts[side] = text_of(&summary);
        usp_summary_deinit(&summary);
    }
    char *both =
        usp_format("%sbefore: %s%safter: %s", prefix, texts[USP_BEFORE], prefix, texts[USP_AFTER]);
    free(texts[USP_BEFORE]);
    free(texts[USP_AFTER]);
    return both;
}

/* A recording may have been filtered before, so the two sides can differ. From malloc. */
static char *filters_of(const struct usp_comparison *comparison)
{
    const char *texts[USP_SIDE_COUNT];
    for (int side = 0; side < USP_SIDE_COUNT; side++)
        texts[side] = comparison->profiles[side]->strings[comparison->profiles[side]->filters];
    if (!strcmp(texts[USP_BEFORE], texts[USP_AFTER]))
        return usp_printable(texts[USP_AFTER]);
    USP_AUTO_FREE char *both =
        usp_format("%s before; %s after", *texts[USP_BEFORE] ? texts[USP_BEFORE] : "nothing",
                   *texts[USP_AFTER] ? texts[USP_AFTER] : "nothing");
    return usp_printable(both);
}

/* Returns what a reader must know to trust the figures, as printable lines from malloc. */
static char *notes_on(const struct request *request, const struct usp_comparison *comparison)
{
    char *text;
    size_t size;
    FILE *out = usp_allocated(open_memstream(&text, &size));
    for (int side = 0; side < USP_SIDE_COUNT; side++) {
        USP_AUTO_FREE char *losses = usp_losses_text(comparison->profiles[side],
                                                     side == USP_BEFORE ? "Before: " : "After: ");
        fputs(losses, out);
    }
    USP_AUTO_FREE char *filters = filters_of(comparison);
    /* The page has a place of its own for them. */
    if (*filters && strcmp(request->format, "html") != 0)
        fprintf(out, "Filtered by: %s\n", filters);
    if (!request->options.compares_shares && !comparison->has_one_unit)
        fputs("Note: the profiles have different units, so their shares are compared\n", out);
    if (!request->options.compares_shares && comparison->assumption)
        fprintf(out, "Note: %s\n", comparison->assumption);
    fclose(out);
    return usp_allocated(text);
}

static void write_page(const struct usp_changes *changes, const char *title, const char *notes,
                       const char *verdict, FILE *out)
{
    const struct usp_comparison *comparison = changes->comparison;
    /* The page shows its notes as a warning, which a gate that has passed is not. */
    bool has_passed = changes->verdict == USP_PASSED;
    USP_AUTO_FREE char *warnings = usp_format("%s%s", notes, has_passed ? "" : verdict);
    USP_AUTO_FREE char *sides = summaries_of(comparison->profiles, "", usp_summary_long_text);
    USP_AUTO_FREE char *summary = usp_format("%s%s", has_passed ? verdict : "", sides);
    USP_AUTO_FREE char *filters = filters_of(comparison);
    struct usp_flame_page page = {.title = title,
                                  .summary = summary,
                                  .losses = warnings,
                                  .filters = filters,
                                  .tree = &comparison->trees[USP_AFTER],
                                  .before = &comparison->trees[USP_BEFORE],
                                  .compares_shares = changes->options.compares_shares};
    usp_flame_page_write(&page, out);
}

static void write_image(const struct usp_changes *changes, const char *title, const char *notes,
                        FILE *out)
{
    const struct usp_comparison *comparison = changes->comparison;
    bool compares_shares = changes->options.compares_shares;
    USP_AUTO_FREE char *lines = usp_format("Red has grown and blue has shrunk, in %s.\n%s",
                                           compares_shares ? "share" : "amount", notes);
    struct usp_flame_image image = {.title = title,
                                    .notes = lines,
                                    .tree = &comparison->trees[USP_AFTER],
                                    .before = &comparison->trees[USP_BEFORE],
                                    .type = compares_shares ? NULL : &comparison->type};
    usp_flame_image_write(&image, out);
}

static void write_changes(const struct request *request, const struct usp_changes *changes,
                          const char *verdict, FILE *out)
{
    USP_AUTO_FREE char *title =
        usp_format("%s → %s", request->paths[USP_BEFORE], request->paths[USP_AFTER]);
    USP_AUTO_FREE char *notes = notes_on(request, changes->comparison);
    USP_AUTO_FREE char *all_notes = usp_format("%s%s", notes, verdict);
    if (!strcmp(request->format, "html")) {
        write_page(changes, title, notes, verdict, out);
    } else if (!strcmp(request->format, "svg")) {
        write_image(changes, title, all_notes, out);
    } else if (!strcmp(request->format, "jsonl")) {
        usp_changes_write_jsonl(changes, notes, out);
    } else {
        fprintf(out, "%s%s", notes, *notes ? "\n" : "");
        usp_changes_write_text(changes, out);
        fprintf(out, "%s%s", *verdict ? "\n" : "", verdict);
    }
}

static void hide_kernel_addresses(const struct request *request,
                                  struct usp_profile *const *profiles,
                                  const struct usp_output *output)
{
    bool hides = !output_may_hold_kernel_addresses(output, usp_export_named(request->format));
    struct usp_kernel_serials serials = {0};
    for (int side = 0; side < USP_SIDE_COUNT; side++) {
        /* Kernel serial numbers differ between recordings, so they must not be matched. */
        USP_EACH (location, profiles[side]->locations)
            if (location->kind == USP_KIND_KERNEL && usp_is_kernel_serial(location->address))
                location->function_start = 0;
        if (hides)
            usp_profile_hide_kernel_addresses(profiles[side], &serials);
    }
    usp_kernel_serials_deinit(&serials);
}

static int report_changes(const struct request *request, const struct usp_comparison *comparison,
                          struct usp_output *output)
{
    struct usp_change_options options = request->options;
    options.compares_shares |= !comparison->has_one_unit;
    struct usp_changes changes;
    usp_changes_init(&changes, comparison, &options);
    if (options.has_gate)
        usp_changes_apply_gate(&changes);
    USP_AUTO_FREE char *verdict = options.has_gate ? usp_verdict_text(&changes) : usp_strdup("");
    write_changes(request, &changes, verdict, output->stream);
    int status = changes.verdict == USP_FAILED ? STATUS_REGRESSION : STATUS_SUCCESS;
    usp_changes_deinit(&changes);
    if (!usp_output_finish(output))
        return STATUS_FAILURE;
    USP_AUTO_FREE char *summaries =
        summaries_of(comparison->profiles, "unspool: ", usp_summary_text);
    fputs(summaries, stderr);
    /* The log of a CI job must say why it failed, wherever the report went. */
    if (*verdict && (request->output_path || strcmp(request->format, "text") != 0))
        fprintf(stderr, "unspool: %s", verdict);
    return status;
}

static int compare(const struct request *request, struct usp_profile *const *profiles,
                   struct usp_output *output)
{
    if (check_events(request, profiles))
        return STATUS_FAILURE;
    hide_kernel_addresses(request, profiles, output);
    struct usp_comparison comparison;
    usp_comparison_init(&comparison, profiles);
    bool needs_one_unit = request->options.has_gate && !request->options.compares_shares;
    int status = needs_one_unit && !comparison.has_one_unit
                     ? fail("%s and %s have different units, so their amounts cannot be compared; "
                            "record both in the same way, or add --shares",
                            request->paths[USP_BEFORE], request->paths[USP_AFTER])
                     : report_changes(request, &comparison, output);
    usp_comparison_deinit(&comparison);
    return status;
}

static int diff(const struct request *request)
{
    struct usp_output output;
    if (!usp_output_open(&output, request->output_path))
        return STATUS_FAILURE;
    prefer_huge_heap_pages();
    struct usp_profile *profiles[USP_SIDE_COUNT] = {0};
    int status = STATUS_SUCCESS;
    for (int side = 0; side < USP_SIDE_COUNT && status != STATUS_FAILURE; side++) {
        int outcome =
            read_profile(&request->reading, request->paths[side], &output, &profiles[side]);
        status = USP_MAX(status, outcome);
    }
    /* A profile that was cut short has too little of everything, so its amounts mislead. */
    if (status == STATUS_PARTIAL && request->options.has_gate)
        status = fail("--fail-above needs two whole profiles");
    if (status != STATUS_FAILURE)
        status = compare(request, profiles, &output) ?: status;
    usp_output_discard(&output);
    for (int side = 0; side < USP_SIDE_COUNT; side++)
        usp_profile_destroy(profiles[side]);
    return status;
}

static int run_diff(int argc, char **argv)
{
    struct request request = {.options = {.machine_noise = 0.10, .least_share = 0.05}};
    reading_init(&request.reading);
    request.reading.perf.keeps_samples = true; /* their order tells how exact the amounts are */
    int status = parse_request(argc, argv, &request) ? STATUS_FAILURE : diff(&request);
    reading_deinit(&request.reading);
    return status;
}

const struct verb verb_diff = {
    .name = "diff",
    .purpose = "show the functions that grew and shrank between two profiles",
    .usage = "usage: unspool diff BEFORE AFTER [OPTIONS]\n"
             "\n"
             "Each is any file that 'unspool report' reads. The options apply to both.\n"
             "\n"
             "  -f, --format NAME  text, jsonl, or html or svg for a differential flame graph\n"
             "                     (default: what the ending of OUT says, else text)\n"
             "  --shares           compare shares of each profile, not amounts: for runs that\n"
             "                     did different amounts of work\n"
             "  --fail-above PERCENT end with status 3 if the total or a function grew by more\n"
             "                     than this, and by more than its noise\n"
             "  --min-share PERCENT a smaller function cannot fail the gate (default: 5)\n"
             "  --noise PERCENT    how far two equal runs may differ in speed (default: 10)\n"
             "  -o, --output OUT   write there, and not to standard output\n" READING_USAGE,
    .run = run_diff,
};
