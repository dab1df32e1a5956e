#include "sampling_request.h"

#include "engine_choice.h"

#include "source/cgroups.h"

void sampling_request_init(struct sampling_request *request, const struct verb *verb)
{
    *request = (struct sampling_request){
        .verb = verb,
        .options = {.collecting = {.keeps_samples = true, .finds_functions = true},
                    .table_memory = USP_USUAL_TABLE_MEMORY},
        .naming = USP_NAME_LINES,
    };
}

void sampling_request_deinit(struct sampling_request *request)
{
    free(request->cgroup);
}

static int take_cgroup(struct sampling_request *request)
{
    if (request->cgroup)
        return fail_usage(request->verb, "--cgroup takes one cgroup, with all that are below it");
    struct usp_error error;
    request->options.cgroup = request->cgroup = usp_cgroup_folder(optarg, &error);
    return request->cgroup ? STATUS_SUCCESS : fail("%s", error.message);
}

int take_sampling_option(int option, struct sampling_request *request)
{
    struct usp_engine_options *sampling = &request->options;
    int frequency = 0;
    if (option == 'F' && !parse_whole_number(optarg, &frequency))
        return fail_usage(request->verb, "-F takes a whole number of samples a second, not '%s'",
                          optarg);
    if (option == 'd' && !(parse_seconds(optarg, &request->duration_ns) && request->duration_ns))
        return fail_usage(request->verb, "-d takes seconds, such as 30 or 0.5, not '%s'", optarg);
    if (option == 'p' && (sampling->pid || !parse_whole_number(optarg, &sampling->pid)))
        return fail_usage(request->verb, "-p takes one process id, not '%s'", optarg);
    if (option == SAMPLE_TABLE_MEMORY && !(parse_size(optarg, &sampling->table_memory) &&
                                           sampling->table_memory >= USP_LEAST_TABLE_MEMORY &&
                                           sampling->table_memory <= USP_MOST_TABLE_MEMORY))
        return fail_usage(request->verb, "--table-memory takes a size from 512K to 256M, not '%s'",
                          optarg);
    if (option == SAMPLE_ENGINE)
        return parse_engine(request->verb, optarg, &request->engine);
    if (option == SAMPLE_MODE)
        return parse_mode(request->verb, optarg, &sampling->mode);
    if (option == SAMPLE_CGROUP)
        return take_cgroup(request);
    if (option == 'F')
        sampling->frequency = (unsigned)frequency;
    else if (option == SAMPLE_NO_INLINE)
        request->naming = USP_NAME_FUNCTIONS;
    request->takes_machine |= option == 'a';
    return STATUS_SUCCESS;
}

int take_target(int argc, char **argv, struct sampling_request *request)
{
    request->argv = optind < argc ? argv + optind : NULL;
    request->options.starts_at_exec = request->argv;
    if (!!request->argv + !!request->options.pid + !!request->cgroup + request->takes_machine != 1)
        return fail_usage(request->verb,
                          "%s takes one target: -- COMMAND..., -p PID, --cgroup PATH or -a",
                          request->verb->name);
    return STATUS_SUCCESS;
}
