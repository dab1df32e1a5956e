/* unspool stack */
#include "cli.h"

#include "export/export.h"
#include "input/core/core.h"
#include "input/live_stacks.h"
#include "os/output.h"
#include "process/namer.h"
#include "profile/frame_filter.h"

#include <inttypes.h>

struct request {
    int pid;
    struct usp_core_options core;
    usp_format_writer *write;
    const char *output_path;
    enum usp_naming naming;
    bool hides_interpreter;
};

enum {
    CORE = 1,
    EXE,
    SYSROOT,
    NO_SYMBOLS,
    NO_INLINE,
    HIDE_INTERPRETER
};

static int take_option(int option, struct request *request)
{
    if (option == 'p' && (request->pid || !parse_whole_number(optarg, &request->pid)))
        return fail_usage(&verb_stack, "-p takes one process id, not '%s'", optarg);
    if (option == 'f' && strcmp(optarg, "text") != 0 && strcmp(optarg, "jsonl") != 0)
        return fail_usage(&verb_stack, "unknown format '%s': use text or jsonl", optarg);
    if (option == 'f')
        request->write = strcmp(optarg, "text") ? usp_write_jsonl : usp_write_backtraces;
    else if (option == 'o')
        request->output_path = optarg;
    else if (option == CORE)
        request->core.path = optarg;
    else if (option == EXE)
        request->core.exe_path = optarg;
    else if (option == SYSROOT)
        request->core.sysroot = optarg;
    else if (option == NO_SYMBOLS)
        request->naming = USP_NAME_NOTHING;
    else if (option == NO_INLINE)
        request->naming = USP_MIN(request->naming, USP_NAME_FUNCTIONS);
    request->hides_interpreter |= option == HIDE_INTERPRETER;
    return STATUS_SUCCESS;
}

static int check_request(const struct request *request)
{
    const struct usp_core_options *core = &request->core;
    if (request->pid && (core->exe_path || core->sysroot))
        return fail_usage(&verb_stack, "--exe and --sysroot go only with --core");
    if (core->exe_path) {
        struct usp_error error;
        struct usp_object *program = usp_object_open(core->exe_path, &error);
        if (!program)
            return fail("--exe %s", error.message);
        usp_object_destroy(program);
    }
    bool is_valid = sysroot_exists(core->sysroot) &&
                    usp_output_spares(request->output_path, core->path) &&
                    usp_output_spares(request->output_path, core->exe_path);
    return is_valid ? STATUS_SUCCESS : STATUS_FAILURE;
}

static int parse_request(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"pid", required_argument, NULL, 'p'},
        {"core", required_argument, NULL, CORE},
        {"exe", required_argument, NULL, EXE},
        {"sysroot", required_argument, NULL, SYSROOT},
        {"format", required_argument, NULL, 'f'},
        {"output", required_argument, NULL, 'o'},
        {"no-symbols", no_argument, NULL, NO_SYMBOLS},
        {"no-inline", no_argument, NULL, NO_INLINE},
        {"hide-interpreter", no_argument, NULL, HIDE_INTERPRETER},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option; (option = next_option(&verb_stack, argc, argv, ":p:f:o:h", options)) != -1;)
        if (take_option(option, request))
            return STATUS_FAILURE;
    if (optind < argc || !request->pid == !request->core.path)
        return fail_usage(&verb_stack, "stack takes one target: -p PID or --core FILE");
    return check_request(request);
}

/* Prints the notes, and the number of incomplete stacks. Returns whether all are complete. */
static bool report_problems(const struct usp_profile *profile)
{
    struct usp_summary summary = {0};
    usp_summary_add(&summary, profile);
    for (size_t i = 0; i < shlenu(summary.notes); i++)
        usp_say("%s", summary.notes[i].key);
    uint64_t incomplete = summary.sample_count - summary.kernel_only_count - summary.complete_count;
    if (incomplete)
        usp_say("incomplete stacks: %" PRIu64 " of %" PRIu64, incomplete, summary.sample_count);
    usp_summary_deinit(&summary);
    return !incomplete;
}

static int print_stacks(const struct request *request, struct usp_raw_profile *raw,
                        struct usp_output *output)
{
    struct usp_namer_options naming = {.naming = request->naming, .sysroot = request->core.sysroot};
    struct usp_profile *profile = usp_name_profile(raw, &naming);
    if (request->naming == USP_NAME_NOTHING)
        usp_profile_drop_names(profile); /* runtimes supply names with their frames */
    if (request->hides_interpreter)
        usp_profile_hide_interpreters(profile);
    request->write(profile, output->stream);
    int status = !usp_output_finish(output) ? STATUS_FAILURE
                 : report_problems(profile) ? STATUS_SUCCESS
                                            : STATUS_PARTIAL;
    usp_profile_destroy(profile);
    return status;
}

static int show_core(const struct request *request, struct usp_output *output)
{
    struct usp_error error;
    struct usp_core *core = usp_core_open(&request->core, &error);
    if (!core)
        return fail("%s: %s", request->core.path, error.message);
    int status = print_stacks(request, usp_core_collect(core), output);
    if (*core->file.damage.message) {
        usp_say("%s: %s; all that could be read is shown", request->core.path,
                core->file.damage.message);
        status = USP_MAX(status, STATUS_PARTIAL);
    }
    if (core->modules.has_too_many_mappings) {
        usp_say("%s: it has more than %d mappings of code; the rest are left out",
                request->core.path, USP_MOST_MAPPINGS);
        status = USP_MAX(status, STATUS_PARTIAL);
    }
    usp_core_close(core);
    return status;
}

static int show_process(const struct request *request, struct usp_output *output)
{
    struct usp_error error;
    struct usp_raw_profile *raw = usp_live_stacks_collect(request->pid, &error);
    return raw ? print_stacks(request, raw, output) : fail("%s", error.message);
}

static int run_stack(int argc, char **argv)
{
    struct request request = {.write = usp_write_backtraces, .naming = USP_NAME_LINES};
    struct usp_output output;
    if (parse_request(argc, argv, &request) || !usp_output_open(&output, request.output_path))
        return STATUS_FAILURE;

    int status = (request.pid ? show_process : show_core)(&request, &output);
    usp_output_discard(&output);
    return status;
}

const struct verb verb_stack = {
    .name = "stack",
    .purpose = "print the stack of every thread of a process or a core file",
    .usage = "usage: unspool stack [OPTIONS] -p PID\n"
             "       unspool stack [OPTIONS] --core FILE\n"
             "\n"
             "Returns 1 if a stack is incomplete, or the core is cut short.\n"
             "\n"
             "  -p, --pid PID      a running process, which runs on\n"
             "  --core FILE        a core, plain or compressed with zstd; - is standard input\n"
             "  --exe FILE         the core's program, if it is not where the core says\n"
             "  --sysroot DIR      where the files of the core's machine are\n"
             "  -f, --format NAME  text or jsonl (default: text)\n"
             "  -o, --output OUT   write there, and not to standard output\n"
             "  --no-symbols       physical frames only, with no names\n"
             "  --no-inline        function names, but no source lines or inlined calls\n"
             "  --hide-interpreter leave out Node's, Python's or Ruby's own native frames\n",
    .run = run_stack,
};
