/* What to sample, and how: the arguments that `record`, `top` and `agent` share. */
#pragma once

#include "cli.h"

#include "record/session.h"

struct sampling_request {
    const struct verb *verb;
    struct usp_session_options session;
    char *cgroup;  /* its folder, from malloc */
    int32_t *pids; /* stb_ds array */
    bool takes_machine;
};

enum {
    SAMPLE_ENGINE = 1,
    SAMPLE_MODE,
    SAMPLE_CGROUP,
    SAMPLE_NO_INLINE,
    SAMPLE_TABLE_MEMORY,
    FIRST_OWN_OPTION,
};

#define SAMPLING_LETTERS "+:F:d:p:ah"

/* clang-format off */
#define SAMPLING_OPTIONS \
    {"frequency", required_argument, NULL, 'F'}, \
    {"duration", required_argument, NULL, 'd'}, \
    {"pid", required_argument, NULL, 'p'}, \
    {"all", no_argument, NULL, 'a'}, \
    {"cgroup", required_argument, NULL, SAMPLE_CGROUP}, \
    {"engine", required_argument, NULL, SAMPLE_ENGINE}, \
    {"mode", required_argument, NULL, SAMPLE_MODE}, \
    {"no-inline", no_argument, NULL, SAMPLE_NO_INLINE}, \
    {"table-memory", required_argument, NULL, SAMPLE_TABLE_MEMORY}, \
    {"help", no_argument, NULL, 'h'}

#define SAMPLING_USAGE \
    "  -d, --duration SECONDS  stop then, and end the command and its children\n" \
    "  -p, --pid PID|NAME,...  processes that are already running; may be repeated. NAME\n" \
    "                          takes all that now have that name\n" \
    "  --cgroup PATH           all tasks in a cgroup and below it: its folder, or its path\n" \
    "                          as /proc/PID/cgroup shows it\n" \
    "  -a, --all               all tasks of the machine\n" \
    "  --no-inline             function names, but no source lines or inlined calls\n" \
    "  --engine NAME           ebpf, perf, ptrace, or auto (default) for the first of\n" \
    "                          those that is permitted. ebpf needs root, ptrace nothing.\n" \
    "                          Where auto takes perf, it leaves scripts to ptrace\n" \
    "  --mode cpu|wall|off-cpu sample threads as they run (default), or also as they wait;\n" \
    "                          or only as they wait\n" \
    "  --table-memory SIZE     for the ebpf engine's unwind tables (default: 4M)\n"
/* clang-format on */

void sampling_request_init(struct sampling_request *request, const struct verb *verb);
void sampling_request_deinit(struct sampling_request *request);

/* These two return 0, or an exit status after printing why. Unrelated options are ignored. */
int take_sampling_option(int option, struct sampling_request *request);
/* Call after the last option. */
int take_target(int argc, char **argv, struct sampling_request *request);
