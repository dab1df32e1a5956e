/* unspool report */
#include "heap.h"
#include "output_format.h"
#include "profile_input.h"
#include "report_options.h"

#include "profile/kernel_addresses.h"
#include "profile/merge.h"

#include <unistd.h>

struct request {
    const char **input_paths; /* an stb_ds array */
    const char *output_path;
    const char *title;
    struct report_options options;
    struct reading reading;
};

static int check_request(struct request *request)
{
    struct report_options *options = &request->options;
    int from_standard_input = 0;
    for (size_t i = 0; i < arrlenu(request->input_paths); i++) {
        if (check_reading(&request->reading, request->input_paths[i], request->output_path))
            return STATUS_FAILURE;
        if (!strcmp(request->input_paths[i], "-") && from_standard_input++)
            return fail_usage(&verb_report, "only one profile can come from standard input");
    }
    if (!options->format && !output_ending_is_supported(request->output_path))
        return STATUS_FAILURE;
    if (!options->format && request->output_path)
        options->format = usp_export_for_path(request->output_path);
    options->format = options->format ?: usp_export_named("text");
    options->source_search.sysroot = request->reading.perf.sysroot;
    request->reading.perf.keeps_samples = report_needs_samples(options);
    request->reading.lists_samples = options->format->samples == USP_LISTS_SAMPLES;
    return check_report_options(&verb_report, options);
}

static int parse_request(int argc, char **argv, struct request *request)
{
    enum {
        TITLE = FIRST_OTHER_OPTION
    };
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'},
        {"output", required_argument, NULL, 'o'},
        REPORT_OPTIONS,
        {"title", required_argument, NULL, TITLE},
        READING_OPTIONS,
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = next_option(&verb_report, argc, argv, ":f:o:h", options)) != -1;) {
        if (option == 'f' && take_report_format(&verb_report, optarg, &request->options))
            return STATUS_FAILURE;
        if (option == 'o')
            request->output_path = optarg;
        if (option == TITLE)
            request->title = optarg;
        if (take_report_option(&verb_report, option, &request->options))
            return STATUS_FAILURE;
        take_input_option(option, &request->reading);
    }
    for (int i = optind; i < argc; i++)
        arrput(request->input_paths, argv[i]);
    if (!request->input_paths)
        arrput(request->input_paths, "unspool.usp");
    if (optind == argc && access(*request->input_paths, F_OK) != 0)
        return fail_usage(&verb_report, "there is no unspool.usp here; name a file, or make one "
                                        "with 'unspool record'");
    return check_request(request);
}

/* As read_profile, for several files. */
static int read_merged(const struct request *request, const struct usp_output *output,
                       struct usp_profile **whole)
{
    struct usp_merger merger = {0};
    int status = STATUS_SUCCESS;
    for (size_t i = 0; i < arrlenu(request->input_paths) && status != STATUS_FAILURE; i++) {
        const char *path = request->input_paths[i];
        struct usp_profile *part;
        int outcome = read_profile(&request->reading, path, output, &part);
        if (part && check_times(&request->options.selection, path, part))
            outcome = STATUS_FAILURE;
        else if (part)
            usp_merger_add(&merger, part);
        status = USP_MAX(status, outcome);
        usp_profile_destroy(part);
    }
    *whole = usp_merger_finish(&merger);
    return status;
}

static int write_output(const struct request *request, struct usp_profile *profile,
                        struct usp_output *output)
{
    if (request->title)
        profile->title = usp_profile_string(profile, request->title);
    if (!output_may_hold_kernel_addresses(output, request->options.format))
        usp_profile_hide_kernel_addresses(profile, NULL);
    struct report_options options = request->options;
    guard_sources(&options.source_search, output);
    write_report(&options, profile, output->stream);
    if (!usp_output_finish(output))
        return STATUS_FAILURE;
    struct usp_summary summary = {0};
    usp_summary_add(&summary, profile);
    usp_say_summary(&summary);
    usp_summary_deinit(&summary);
    return STATUS_SUCCESS;
}

static int report(const struct request *request)
{
    struct usp_output output;
    if (!usp_output_open(&output, request->output_path))
        return STATUS_FAILURE;
    prefer_huge_heap_pages();
    struct usp_profile *profile;
    bool is_one = arrlenu(request->input_paths) == 1;
    int status = is_one ? read_profile(&request->reading, *request->input_paths, &output, &profile)
                        : read_merged(request, &output, &profile);
    const char *name = is_one ? *request->input_paths : "the merged profile";
    if (status != STATUS_FAILURE && (apply_selection(&request->options.selection, name, profile) ||
                                     write_output(request, profile, &output)))
        status = STATUS_FAILURE;
    usp_output_discard(&output);
    usp_profile_destroy(profile);
    return status;
}

static int run_report(int argc, char **argv)
{
    struct request request = {0};
    reading_init(&request.reading);
    int status = parse_request(argc, argv, &request) ? STATUS_FAILURE : report(&request);
    arrfree(request.input_paths);
    reading_deinit(&request.reading);
    report_options_deinit(&request.options);
    return status;
}

static void print_usage(void)
{
    USP_AUTO_FREE char *formats = usp_export_names();
    printf("usage: unspool report [FILE...] [OPTIONS]\n"
           "\n"
           "FILE is a recording, a perf.data, pprof, the text of perf script, jsonl or folded\n"
           "stacks; - is standard input. The default is unspool.usp. Several are merged.\n"
           "\n"
           "  -f, --format NAME  %s\n"
           "                     (default: what the ending of OUT says, else text)\n"
           "  -o, --output OUT   write there, and not to standard output\n"
           "  --title TEXT       the profile's title, in place of the one that FILE has\n",
           formats);
    fputs(REPORT_USAGE READING_USAGE, stdout);
}

const struct verb verb_report = {
    .name = "report",
    .purpose = "turn a recording, or another tool's profile, into a report",
    .print_usage = print_usage,
    .run = run_report,
};
