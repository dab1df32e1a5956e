/* unspool annotate */
#include "output_format.h"
#include "profile_input.h"

#include "export/annotate/annotate.h"
#include "export/export.h"
#include "export/frame_source.h"
#include "profile/kernel_addresses.h"

enum {
    DEFAULT_LIMIT = 3
};

struct request {
    const char *input_path;
    const char *output_path;
    const char *function;
    struct usp_search_path search;
    struct usp_annotate_options options;
    struct reading reading;
};

static int take_limit(struct request *request)
{
    int limit = 0;
    if (strcmp(optarg, "all") != 0 && !parse_whole_number(optarg, &limit))
        return fail_usage(&verb_annotate, "--limit takes a number of functions, or all, not '%s'",
                          optarg);
    request->options.most_functions = limit ? (size_t)limit : SIZE_MAX;
    return STATUS_SUCCESS;
}

static int parse_request(int argc, char **argv, struct request *request)
{
    enum {
        SOURCE_DIR = FIRST_OTHER_OPTION,
        LIMIT,
        ALL,
        NO_INSTRUCTIONS,
    };
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"source-dir", required_argument, NULL, SOURCE_DIR},
        {"limit", required_argument, NULL, LIMIT},
        {"all", no_argument, NULL, ALL},
        {"no-instructions", no_argument, NULL, NO_INSTRUCTIONS},
        READING_OPTIONS,
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = next_option(&verb_annotate, argc, argv, ":o:h", options)) != -1;) {
        if (option == 'o')
            request->output_path = optarg;
        request->options.shows_all |= option == ALL;
        request->options.omits_instructions |= option == NO_INSTRUCTIONS;
        if ((option == LIMIT && take_limit(request)) ||
            (option == SOURCE_DIR && take_source_directory(&request->search.directories)) ||
            take_reading_option(&verb_annotate, option, &request->reading))
            return STATUS_FAILURE;
    }
    if (argc - optind != 2 || !*argv[optind + 1])
        return fail_usage(&verb_annotate, "annotate takes a file, and then a function's name");
    request->input_path = argv[optind];
    request->function = argv[optind + 1];
    return check_reading(&request->reading, request->input_path, request->output_path);
}

/* The summary names the binaries that could not be read, whose functions have no names. */
static int fail_to_find(const struct request *request, const struct usp_profile *profile)
{
    struct usp_summary summary = {0};
    usp_summary_add(&summary, profile);
    usp_say_summary(&summary);
    usp_summary_deinit(&summary);
    return fail("%s: no function with samples matches '%s'; 'unspool report' lists them",
                request->input_path, request->function);
}

static int write_output(struct request *request, struct usp_profile *profile,
                        struct usp_output *output)
{
    if (!output_may_hold_kernel_addresses(output, usp_export_named("text")))
        usp_profile_hide_kernel_addresses(profile, NULL);
    struct usp_functions functions = usp_find_functions(profile, request->function);
    if (!functions.all) {
        usp_functions_deinit(&functions);
        return fail_to_find(request, profile);
    }
    /* A perf.data has no date, but its file's time is that of its end. */
    struct stat status;
    if (stat(request->input_path, &status) == 0)
        request->search.recorded_ns = usp_modified_ns(&status);
    request->search.sysroot = request->reading.perf.sysroot;
    guard_sources(&request->search, output);
    struct usp_sources *sources = usp_profile_sources(profile, request->search);
    usp_write_annotation(profile, &functions, sources, request->options, output->stream);
    usp_sources_destroy(sources);
    usp_functions_deinit(&functions);
    return usp_output_finish(output) ? STATUS_SUCCESS : STATUS_FAILURE;
}

static int annotate(struct request *request)
{
    struct usp_output output;
    if (!usp_output_open(&output, request->output_path))
        return STATUS_FAILURE;
    struct usp_profile *profile;
    int status = read_profile(&request->reading, request->input_path, &output, &profile);
    if (profile && write_output(request, profile, &output))
        status = STATUS_FAILURE;
    usp_output_discard(&output);
    usp_profile_destroy(profile);
    return status;
}

static int run_annotate(int argc, char **argv)
{
    struct request request = {.options.most_functions = DEFAULT_LIMIT};
    reading_init(&request.reading);
    int status = parse_request(argc, argv, &request) ? STATUS_FAILURE : annotate(&request);
    reading_deinit(&request.reading);
    arrfree(request.search.directories);
    return status;
}

const struct verb verb_annotate = {
    .name = "annotate",
    .purpose = "show a function's source lines and instructions, with their samples",
    .usage =
        "usage: unspool annotate FILE FUNCTION [OPTIONS]\n"
        "\n"
        "FILE is any that report reads. FUNCTION is a whole name, or else its last part, or\n"
        "else any piece of it. 'NAME (FILE)' chooses among functions of the same name.\n"
        "\n"
        "  -o, --output OUT   write there, and not to standard output\n"
        "  --source-dir DIR   where sources or binaries have moved to; may be repeated\n"
        "  --limit N          the most functions to show if several match, or all (default: 3)\n"
        "  --all              also the parts of a long function that have no samples\n"
        "  --no-instructions  source lines only\n" READING_USAGE,
    .run = run_annotate,
};
