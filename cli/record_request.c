#include "record_request.h"

#include "cli.h"
#include "engine_choice.h"
#include "output.h"

#include "source/cgroups.h"

#include <unistd.h>

enum {
    ENGINE = 1,
    MODE,
    CGROUP,
    NO_INLINE,
    TABLE_MEMORY,
    CHECK,
    STATISTICS,
};

static int take_cgroup(struct request *request)
{
    if (request->cgroup)
        return fail_usage(&verb_record, "--cgroup takes one cgroup, with all that are below it");
    struct usp_error error;
    request->sampling.cgroup = request->cgroup = usp_cgroup_folder(optarg, &error);
    return request->cgroup ? STATUS_SUCCESS : fail("%s", error.message);
}

static int take_option(int option, struct request *request)
{
    struct usp_engine_options *sampling = &request->sampling;
    int frequency = 0;
    if (option == 'F' && !parse_whole_number(optarg, &frequency))
        return fail_usage(&verb_record, "-F takes a whole number of samples a second, not '%s'",
                          optarg);
    if (option == 'd' && !(parse_seconds(optarg, &request->duration_ns) && request->duration_ns))
        return fail_usage(&verb_record, "-d takes seconds, such as 30 or 0.5, not '%s'", optarg);
    if (option == 'p' && (sampling->pid || !parse_whole_number(optarg, &sampling->pid)))
        return fail_usage(&verb_record, "-p takes one process id, not '%s'", optarg);
    if (option == TABLE_MEMORY && !(parse_size(optarg, &sampling->table_memory) &&
                                    sampling->table_memory >= USP_LEAST_TABLE_MEMORY &&
                                    sampling->table_memory <= USP_MOST_TABLE_MEMORY))
        return fail_usage(&verb_record, "--table-memory takes a size from 512K to 256M, not '%s'",
                          optarg);
    if (option == ENGINE)
        return parse_engine(optarg, &request->engine);
    if (option == MODE)
        return parse_mode(optarg, &sampling->mode);
    if (option == CGROUP)
        return take_cgroup(request);
    if (option == 'F')
        sampling->frequency = (unsigned)frequency;
    else if (option == 'o')
        request->output_path = optarg;
    else if (option == NO_INLINE)
        request->naming = USP_NAME_FUNCTIONS;
    request->takes_machine |= option == 'a';
    request->shows_statistics |= option == STATISTICS;
    sampling->checks_kernel |= option == CHECK;
    return STATUS_SUCCESS;
}

static int check_engine(struct request *request)
{
    if (!request->sampling.checks_kernel && !request->shows_statistics)
        return STATUS_SUCCESS;
    if ((request->engine && request->engine != &usp_ebpf_engine) ||
        !(usp_ebpf_engine.modes & USP_BIT(request->sampling.mode)))
        return fail_usage(&verb_record,
                          "--check and --stats are for the ebpf engine and its modes");
    request->engine = &usp_ebpf_engine;
    return STATUS_SUCCESS;
}

static int check_output(const struct request *request)
{
    const char *path = request->output_path;
    if (!strcmp(path, "-") && isatty(STDOUT_FILENO))
        return fail("a recording is not for a terminal: redirect it, or give -o a file");
    const char *program = request->argv && strchr(request->argv[0], '/') ? request->argv[0] : NULL;
    return output_name_is_honest(path) && output_spares(path, program) ? STATUS_SUCCESS
                                                                       : STATUS_FAILURE;
}

int parse_record_request(int argc, char **argv, struct request *request)
{
    static const struct option options[] = {
        {"frequency", required_argument, NULL, 'F'},
        {"duration", required_argument, NULL, 'd'},
        {"output", required_argument, NULL, 'o'},
        {"pid", required_argument, NULL, 'p'},
        {"engine", required_argument, NULL, ENGINE},
        {"mode", required_argument, NULL, MODE},
        {"cgroup", required_argument, NULL, CGROUP},
        {"no-inline", no_argument, NULL, NO_INLINE},
        {"all", no_argument, NULL, 'a'},
        {"table-memory", required_argument, NULL, TABLE_MEMORY},
        {"check", no_argument, NULL, CHECK},
        {"stats", no_argument, NULL, STATISTICS},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    *request = (struct request){
        .sampling = {.collecting = {.keeps_samples = true, .finds_functions = true},
                     .table_memory = USP_USUAL_TABLE_MEMORY},
        .output_path = "unspool.usp",
        .naming = USP_NAME_LINES,
    };
    for (int option;
         (option = next_option(&verb_record, argc, argv, "+:F:d:o:p:ah", options)) != -1;)
        if (take_option(option, request))
            return STATUS_FAILURE;
    request->argv = optind < argc ? argv + optind : NULL;
    request->sampling.starts_at_exec = request->argv;
    if (!!request->argv + !!request->sampling.pid + !!request->cgroup + request->takes_machine != 1)
        return fail_usage(&verb_record,
                          "record takes one target: -- COMMAND..., -p PID, --cgroup PATH or -a");
    return check_engine(request) ? STATUS_FAILURE : check_output(request);
}
