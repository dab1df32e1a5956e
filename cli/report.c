/* unspool report */
#include "cli.h"
#include "heap.h"
#include "output.h"

#include "export/export.h"
#include "profile/thinning.h"
#include "source/perf_data.h"
#include "source/perf_header.h"
#include "source/perf_parts.h"

#include <elf.h>
#include <errno.h>
#include <unistd.h>

struct request {
    const char *input_path;
    char *file_path; /* of the file to open first */
    char *directory; /* which may hold more of the input, or NULL */
    const char *output_path;
    const char *event;
    const struct usp_export *format;
    bool sums_periods;
    bool hides_interpreter;
    struct usp_perf_data_options reading;
};

/* A perf.data in directory form is given as the directory, or as the file `data` in it. */
static void locate_input(struct request *request)
{
    const char *path = request->input_path;
    USP_AUTO_FREE char *inner_path = usp_format("%s/data", path);
    bool is_outer = access(inner_path, F_OK) == 0;
    request->file_path = usp_strdup(is_outer ? inner_path : path);
    const char *name = basename(request->file_path);
    if (!strcmp(name, "data"))
        request->directory =
            usp_format("%.*s.", (int)(name - request->file_path), request->file_path);
    request->reading.directory = request->directory;
}

static bool spares_inputs(const struct request *request)
{
    const char *path = request->output_path;
    if (!output_spares(path, request->file_path) || !output_spares(path, request->reading.kallsyms))
        return false;
    if (!path || !request->directory || usp_perf_part_number(basename(path)) < 0)
        return true;
    USP_AUTO_FREE char *part = usp_format("%s/%s", request->directory, basename(path));
    return output_spares(path, part);
}

static int check_request(struct request *request)
{
    const struct usp_perf_data_options *reading = &request->reading;
    if (!sysroot_exists(reading->sysroot))
        return STATUS_FAILURE;
    if (reading->kallsyms && access(reading->kallsyms, R_OK) != 0)
        return fail("--kallsyms %s: %s", reading->kallsyms, strerror(errno));
    if (!spares_inputs(request) ||
        (!request->format && !output_name_is_honest(request->output_path)))
        return STATUS_FAILURE;
    if (!request->format && request->output_path)
        request->format = usp_export_for_path(request->output_path);
    if (!request->format)
        request->format = usp_export_named("text");
    if (request->sums_periods && request->format->write != usp_write_folded)
        return fail_usage(&verb_report, "--periods goes only with -f folded");
    request->reading.keeps_samples = request->format->needs_samples;
    return STATUS_SUCCESS;
}

static int parse_request(int argc, char **argv, struct request *request)
{
    enum {
        NO_SYMBOLS = 1,
        NO_INLINE,
        HIDE_INTERPRETER,
        SYSROOT,
        KALLSYMS,
        EVENT,
        PERIODS
    };
    static const struct option options[] = {
        {"format", required_argument, NULL, 'f'},
        {"output", required_argument, NULL, 'o'},
        {"no-symbols", no_argument, NULL, NO_SYMBOLS},
        {"no-inline", no_argument, NULL, NO_INLINE},
        {"hide-interpreter", no_argument, NULL, HIDE_INTERPRETER},
        {"sysroot", required_argument, NULL, SYSROOT},
        {"kallsyms", required_argument, NULL, KALLSYMS},
        {"event", required_argument, NULL, EVENT},
        {"periods", no_argument, NULL, PERIODS},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    struct usp_perf_data_options *reading = &request->reading;
    for (int option; (option = next_option(&verb_report, argc, argv, ":f:o:h", options)) != -1;) {
        if (option == 'f' && !(request->format = usp_export_named(optarg)))
            return fail_usage(&verb_report,
                              "unknown format '%s': use text, folded, html, jsonl or usp", optarg);
        if (option == 'o')
            request->output_path = optarg;
        else if (option == NO_SYMBOLS)
            reading->naming = USP_NAME_NOTHING;
        else if (option == NO_INLINE)
            reading->naming = USP_MIN(reading->naming, USP_NAME_FUNCTIONS);
        else if (option == HIDE_INTERPRETER)
            request->hides_interpreter = true;
        else if (option == SYSROOT)
            reading->sysroot = optarg;
        else if (option == KALLSYMS)
            reading->kallsyms = optarg;
        else if (option == EVENT)
            request->event = optarg;
        else if (option == PERIODS)
            request->sums_periods = true;
    }
    if (argc - optind != 1)
        return fail_usage(&verb_report, "report takes one file: a recording or a perf.data");
    request->input_path = argv[optind];
    locate_input(request);
    return check_request(request);
}

static void show_reading(uint64_t done, uint64_t total)
{
    if (total)
        show_progress("unwinding: %.0f%%", 100.0 * (double)done / (double)total);
    else
        show_progress("unwinding: %.0f MB read", (double)done / 1e6);
}

static void show_naming(size_t done, size_t total)
{
    show_progress("naming: %zu of %zu addresses", done, total);
}

static const char *why_unknown(struct usp_bytes start)
{
    static const struct {
        const char *magic;
        const char *verdict;
    } kinds[] = {
        {ELFMAG, "an ELF file, not a profile; 'unspool record' profiles a program"},
        {"\x1f\x8b", "a gzip file; decompress it first"},
        {"\x28\xb5\x2f\xfd", "a zstd file; decompress it first"},
        {"\3757zXZ", "an xz file; decompress it first"},
        {"PERFFILE", "a perf.data of the first version, which is not supported"},
    };
    for (size_t i = 0; i < USP_COUNT(kinds); i++)
        if (start.size >= strlen(kinds[i].magic) &&
            !memcmp(start.data, kinds[i].magic, strlen(kinds[i].magic)))
            return kinds[i].verdict;
    return start.size ? "neither an Unspool recording nor a perf.data" : "the file is empty";
}

static enum usp_outcome read_recording(const struct request *request, struct usp_input *input,
                                       struct usp_profile **profile, struct usp_error *error)
{
    if (!usp_input_make_mapped(input, error))
        return USP_NOTHING;
    *profile = usp_profile_create(request->format->needs_samples);
    enum usp_outcome outcome = usp_recording_read(input->bytes, *profile, error);
    if (request->reading.naming == USP_NAME_NOTHING)
        usp_profile_drop_names(*profile);
    else if (request->reading.naming == USP_NAME_FUNCTIONS)
        usp_profile_drop_lines(*profile);
    return outcome;
}

static enum usp_outcome read_profile(const struct request *request, struct usp_profile **profile,
                                     struct usp_error *error)
{
    enum {
        LONGEST_MAGIC = 8
    };
    struct usp_input input;
    if (!usp_input_open(&input, request->file_path, error))
        return USP_NOTHING;
    struct usp_bytes start = usp_input_peek(&input, LONGEST_MAGIC);
    enum usp_outcome outcome = USP_NOTHING;
    if (usp_is_perf_data(start))
        outcome = usp_perf_data_read(&input, &request->reading, profile, error);
    else if (usp_is_recording(start))
        outcome = read_recording(request, &input, profile, error);
    else
        usp_fail(error, "%s", why_unknown(start));
    usp_input_close(&input);
    return outcome;
}

static int write_report(const struct request *request, struct usp_profile *profile,
                        struct output *output)
{
    if (request->event && !usp_profile_keep_event(profile, request->event))
        return fail("%s: no samples of an event '%s'; the text report names the events",
                    request->input_path, request->event);
    if (request->hides_interpreter)
        usp_profile_hide_interpreters(profile);
    if (!profile->title)
        profile->title = usp_profile_string(profile, request->input_path);
    clear_progress();
    usp_writer *writer = request->sums_periods ? usp_write_folded_periods : request->format->write;
    writer(profile, output->stream);
    if (!output_finish(output))
        return STATUS_FAILURE;
    struct usp_summary summary = {0};
    usp_summary_add(&summary, profile);
    print_summary(&summary);
    usp_summary_deinit(&summary);
    return STATUS_SUCCESS;
}

static int report(const struct request *request)
{
    struct output output;
    if (!output_open(&output, request->output_path))
        return STATUS_FAILURE;
    prefer_huge_heap_pages();
    struct usp_profile *profile = NULL;
    struct usp_error error;
    enum usp_outcome outcome = read_profile(request, &profile, &error);
    int status = outcome == USP_NOTHING ? STATUS_FAILURE : write_report(request, profile, &output);
    if (outcome != USP_WHOLE)
        say("%s: %s%s", request->input_path, error.message,
            outcome == USP_PARTIAL ? "; all that could be read is reported" : "");
    output_discard(&output);
    usp_profile_destroy(profile);
    return USP_MAX(status, (int)outcome);
}

static int run_report(int argc, char **argv)
{
    struct request request = {.reading = {.naming = USP_NAME_LINES,
                                          .reading_progress = show_reading,
                                          .naming_progress = show_naming}};
    int status = parse_request(argc, argv, &request) ? STATUS_FAILURE : report(&request);
    free(request.file_path);
    free(request.directory);
    return status;
}

const struct verb verb_report = {
    .name = "report",
    .purpose = "turn a recording or a perf.data into a report",
    .usage = "usage: unspool report FILE [OPTIONS]\n"
             "\n"
             "FILE is a recording or a perf.data; - is standard input.\n"
             "\n"
             "  -f, --format NAME  text, folded, html, jsonl, or usp for a recording\n"
             "                     (default: what the ending of OUT says, else text)\n"
             "  -o, --output OUT   write there, and not to standard output\n"
             "  --no-symbols       physical frames only, with no names\n"
             "  --no-inline        function names, but no source lines or inlined calls\n"
             "  --hide-interpreter leave out Node's, Python's or Ruby's own native frames\n"
             "  --event NAME       only this event's samples\n"
             "  --periods          folded counts are sums of periods, not numbers of samples\n"
             "                     (for off-cpu: nanoseconds, not microseconds)\n"
             "  --sysroot DIR      where the files of the profiled machine are\n"
             "  --kallsyms FILE    a copy of the profiled machine's /proc/kallsyms\n",
    .run = run_report,
};
