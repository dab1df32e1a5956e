/* unspool diff */
#include "heap.h"
#include "output_format.h"
#include "profile_input.h"

#include "export/comparison.h"
#include "export/export.h"
#include "export/flame_page.h"
#include "profile/kernel_addresses.h"

struct request {
    const char *paths[USP_SIDE_COUNT];
    const char *output_path;
    const char *format;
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
    if (strcmp(request->format, "text") != 0 && strcmp(request->format, "html") != 0)
        return fail_usage(&verb_diff, "diff writes text or html, not '%s'", request->format);
    return STATUS_SUCCESS;
}

static int parse_request(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'},
        {"output", required_argument, NULL, 'o'},
        READING_OPTIONS,
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = next_option(&verb_diff, argc, argv, ":f:o:h", options)) != -1;) {
        if (option == 'f')
            request->format = optarg;
        if (option == 'o')
            request->output_path = optarg;
        if (take_reading_option(&verb_diff, option, &request->reading))
            return STATUS_FAILURE;
    }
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
        usp_say("%s has no samples, so there are no shares to compare", path);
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

static void write_page(const struct request *request, struct usp_profile *const *profiles,
                       const struct usp_comparison *comparison, const char *losses, FILE *out)
{
    USP_AUTO_FREE char *title =
        usp_format("%s → %s", request->paths[USP_BEFORE], request->paths[USP_AFTER]);
    USP_AUTO_FREE char *summary = summaries_of(profiles, "", usp_summary_long_text);
    struct usp_flame_page page = {.title = title,
                                  .summary = summary,
                                  .losses = losses,
                                  .tree = &comparison->trees[USP_AFTER],
                                  .before = &comparison->trees[USP_BEFORE]};
    usp_flame_page_write(&page, out);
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

static int write_diff(const struct request *request, struct usp_profile *const *profiles,
                      struct usp_output *output)
{
    hide_kernel_addresses(request, profiles, output);
    USP_AUTO_FREE char *before = usp_losses_text(profiles[USP_BEFORE], "Before: ");
    USP_AUTO_FREE char *after = usp_losses_text(profiles[USP_AFTER], "After: ");
    USP_AUTO_FREE char *losses = usp_format("%s%s", before, after);
    struct usp_comparison comparison;
    usp_comparison_init(&comparison, profiles);
    if (!strcmp(request->format, "html")) {
        write_page(request, profiles, &comparison, losses, output->stream);
    } else {
        fprintf(output->stream, "%s%s", losses, *losses ? "\n" : "");
        usp_comparison_write_text(&comparison, output->stream);
    }
    usp_comparison_deinit(&comparison);
    if (!usp_output_finish(output))
        return STATUS_FAILURE;
    USP_AUTO_FREE char *summaries = summaries_of(profiles, "unspool: ", usp_summary_text);
    fputs(summaries, stderr);
    return STATUS_SUCCESS;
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
    if (status != STATUS_FAILURE &&
        (check_events(request, profiles) || write_diff(request, profiles, &output)))
        status = STATUS_FAILURE;
    usp_output_discard(&output);
    for (int side = 0; side < USP_SIDE_COUNT; side++)
        usp_profile_destroy(profiles[side]);
    return status;
}

static int run_diff(int argc, char **argv)
{
    struct request request = {0};
    reading_init(&request.reading);
    int status = parse_request(argc, argv, &request) ? STATUS_FAILURE : diff(&request);
    reading_deinit(&request.reading);
    return status;
}

const struct verb verb_diff = {
    .name = "diff",
    .purpose = "show the functions that grew and shrank between two profiles",
    .usage = "usage: unspool diff BEFORE AFTER [OPTIONS]\n"
             "\n"
             "Each is a recording, a perf.data or folded stacks. The options apply to both.\n"
             "\n"
             "  -f, --format NAME  text, or html for a differential flame graph\n"
             "                     (default: what the ending of OUT says, else text)\n"
             "  -o, --output OUT   write there, and not to standard output\n" READING_USAGE,
    .run = run_diff,
};
