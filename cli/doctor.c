/* unspool doctor */
#include "cli.h"

#include "engine/engine.h"
#include "os/command.h"
#include "os/proc.h"
#include "profile/escape.h"
#include "symbol/kernel.h"

#include <unistd.h>

/*
 * Starts the engine as `record` would, on a child that never runs. Returns a description of how the
 * engine samples, or NULL.
 */
static char *try_engine(const struct usp_engine *engine, struct usp_error *error)
{
    struct usp_command child;
    struct usp_command_options never_run = {.argv = (char *[]){"true", NULL}};
    sigemptyset(&never_run.signal_mask);
    if (!usp_command_prepare(&child, &never_run, error))
        return NULL;
    int32_t *pids = NULL;
    arrput(pids, child.pid);
    struct usp_engine_options options = {.pid = child.pid,
                                         .pids = pids,
                                         .starts_at_exec = true,
                                         .table_memory = USP_USUAL_TABLE_MEMORY};
    void *state = engine->create(&options, error);
    char *method = state ? engine->describe(state) : NULL;
    usp_command_abandon(&child);
    if (state)
        engine->destroy(state);
    arrfree(pids);
    return method;
}

static void print_finding(const char *what, const char *status, const char *detail)
{
    printf("%-14s %-8s ", what, status);
    usp_print_text(detail, stdout);
    putchar('\n');
}

static void check_attaching(void)
{
    enum {
        ROOT_ONLY = 2
    };
    long scope = 0;
    usp_proc_kernel_setting("yama/ptrace_scope", &scope);
    bool is_root = !geteuid();
    USP_AUTO_FREE char *limit =
        usp_format("kernel.yama.ptrace_scope is %ld, which keeps stack -p and ptrace from running "
                   "processes; %s",
                   scope,
                   scope > ROOT_ONLY
                       ? "only a restart lowers that"
                       : "run as root, or allow it with: sudo sysctl kernel.yama.ptrace_scope=0");
    if (scope > (is_root ? ROOT_ONLY : 0))
        print_finding("attaching", "limited", limit);
    else
        print_finding("attaching", "allowed", is_root ? "to any process" : "to your own processes");
}

static void check_kernel_names(void)
{
    struct usp_kernel_symbols *symbols = usp_kernel_symbols_create("/proc/kallsyms", NULL, 0);
    usp_kernel_symbol(symbols, UINT64_MAX);
    const char *problem = usp_kernel_symbols_problem(symbols);
    print_finding("kernel names", problem ? "missing" : "found", problem ?: "in /proc/kallsyms");
    usp_kernel_symbols_destroy(symbols);
}

static int run_doctor(int argc, char **argv)
{
    static const struct option options[] = {{"help", no_argument, NULL, 'h'}, {0}};
    if (next_option(&verb_doctor, argc, argv, ":h", options) != -1 || optind < argc)
        return fail_usage(&verb_doctor, "doctor takes no arguments");
    const struct usp_engine *best = NULL;
    for (const struct usp_engine *const *engine = usp_engines; *engine; engine++) {
        struct usp_error error;
        USP_AUTO_FREE char *method = try_engine(*engine, &error);
        USP_AUTO_FREE char *what = usp_format("%s engine", (*engine)->name);
        print_finding(what, method ? "works" : "fails", method ?: error.message);
        fflush(stdout);
        if (method && !best)
            best = *engine;
    }
    check_attaching();
    check_kernel_names();
    if (best)
        printf("\nunspool record will use the %s engine.\n", best->name);
    else
        puts(
            "\nNothing can be recorded here. report, diff, table and stack --core need no engine.");
    return best ? STATUS_SUCCESS : STATUS_PARTIAL;
}

const struct verb verb_doctor = {
    .name = "doctor",
    .purpose = "tell which engines work here, and how to enable the others",
    .usage = "usage: unspool doctor\n"
             "\n"
             "Tries each engine on a child of its own. Returns 1 if none works.\n",
    .run = run_doctor,
};
