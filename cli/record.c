/* unspool record */
#include "cli.h"
#include "engine_choice.h"
#include "output.h"
#include "scribe.h"
#include "target.h"

#include "source/clock.h"

#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

enum {
    NS_PER_MS = 1000000,
    /* Leaves time to name a chunk and write it within the second. */
    CHUNK_NS = 800 * NS_PER_MS,
    /* So that a Ctrl-C too many does not cost names that were about to come. */
    NAMING_PATIENCE_NS = 2000 * NS_PER_MS,
    LONGEST_SECONDS = 1000000000,
};

struct request {
    const struct usp_engine *engine; /* NULL for auto */
    enum usp_sampling_mode mode;
    unsigned frequency;
    uint64_t duration_ns;
    pid_t pid;
    char **argv;
    const char *output_path;
    enum usp_naming naming;
};

struct session {
    struct target target;
    struct sampling sampling;
    struct scribe *scribe;
    char *title;
    uint64_t sample_count;
};

static bool parse_seconds(const char *text, uint64_t *duration_ns)
{
    char *end;
    double seconds = strtod(text, &end);
    if (*end || !(seconds > 0 && seconds < LONGEST_SECONDS))
        return false;
    *duration_ns = (uint64_t)(seconds * 1e9) + 1;
    return true;
}

enum {
    ENGINE = 1,
    MODE,
    CGROUP,
    NO_INLINE
};

static int take_option(int option, struct request *request)
{
    int frequency = 0;
    if (option == 'F' && !parse_whole_number(optarg, &frequency))
        return fail_usage(&verb_record, "-F takes a whole number of samples a second, not '%s'",
                          optarg);
    if (option == 'd' && !parse_seconds(optarg, &request->duration_ns))
        return fail_usage(&verb_record, "-d takes seconds, such as 30 or 0.5, not '%s'", optarg);
    if (option == 'p' && (request->pid || !parse_whole_number(optarg, &request->pid)))
        return fail_usage(&verb_record, "-p takes one process id, not '%s'", optarg);
    if (option == ENGINE)
        return parse_engine(optarg, &request->engine);
    if (option == MODE)
        return parse_mode(optarg, &request->mode);
    if (option == 'a' || option == CGROUP)
        return fail_usage(&verb_record, "the engines here record a command or -p PID, not %s",
                          option == 'a' ? "-a" : "--cgroup");
    if (option == 'F')
        request->frequency = (unsigned)frequency;
    else if (option == 'o')
        request->output_path = optarg;
    else if (option == NO_INLINE)
        request->naming = USP_NAME_FUNCTIONS;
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

static int parse_request(int argc, char **argv, struct request *request)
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
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option;
         (option = next_option(&verb_record, argc, argv, "+:F:d:o:p:ah", options)) != -1;)
        if (take_option(option, request))
            return STATUS_FAILURE;
    request->argv = optind < argc ? argv + optind : NULL;
    if (!request->argv == !request->pid)
        return fail_usage(&verb_record, "record takes one target: -- COMMAND... or -p PID");
    return check_output(request);
}

static void submit_chunk(struct session *session)
{
    struct usp_profile *chunk = session->sampling.engine->take(session->sampling.state);
    if (!chunk)
        return;
    chunk->title = usp_profile_string(chunk, session->title);
    session->sample_count += chunk->sample_count;
    scribe_submit(session->scribe, chunk);
}

static void sample(struct session *session, uint64_t duration_ns)
{
    struct target *target = &session->target;
    const struct sampling *sampling = &session->sampling;
    struct pollfd events[] = {{target->exit_fd, POLLIN, 0},
                              {target->signal_fd, POLLIN, 0},
                              {target->child_fd, POLLIN, 0},
                              {sampling->engine->start(sampling->state), POLLIN, 0}};
    uint64_t start_ns = usp_now_ns();
    uint64_t end_ns = duration_ns ? start_ns + duration_ns : UINT64_MAX;
    uint64_t chunk_end_ns = start_ns + CHUNK_NS;
    for (uint64_t now_ns = start_ns; now_ns < end_ns && !scribe_error(session->scribe);) {
        uint64_t wait_ns = USP_MIN(end_ns, chunk_end_ns) - now_ns;
        poll(events, USP_COUNT(events), (int)(wait_ns / NS_PER_MS) + 1);
        if (sampling->engine->drain)
            sampling->engine->drain(sampling->state);
        if (events[0].revents || (events[1].revents && target_pass_signal(target)))
            return;
        if (target->argv)
            target_reap(target);
        now_ns = usp_now_ns();
        if (now_ns >= chunk_end_ns) {
            submit_chunk(session);
            chunk_end_ns = now_ns + CHUNK_NS;
        }
        if (!target->argv) /* a command has the terminal to itself */
            show_progress("recording: %.0f s, %" PRIu64 " samples; Ctrl-C stops",
                          (double)(now_ns - start_ns) / 1e9, session->sample_count);
    }
    target_dismiss(target);
}

static void complete_output(struct session *session)
{
    scribe_close(session->scribe);
    uint64_t hurry_ns = UINT64_MAX;
    while (!scribe_wait(session->scribe)) {
        show_progress("naming the last samples; Ctrl-C saves them with no names");
        if (target_pass_signal(&session->target))
            hurry_ns = USP_MIN(hurry_ns, usp_now_ns() + NAMING_PATIENCE_NS);
        if (usp_now_ns() > hurry_ns)
            scribe_hurry(session->scribe);
    }
}

static int record_started_target(const struct request *request, struct session *session,
                                 struct output *output)
{
    const struct usp_engine *engine = session->sampling.engine;
    const struct usp_export *format = usp_export_for_path(request->output_path);
    const struct usp_export *report = format == usp_export_named("usp") ? NULL : format;
    session->scribe = scribe_start(report, request->naming, output->stream);
    /* A recording has its name from the start, so that it outlives a recorder that is killed. */
    bool written = report || output_publish(output);
    sample(session, written ? request->duration_ns : 1);
    engine->stop(session->sampling.state);
    submit_chunk(session);
    complete_output(session);

    struct usp_summary summary;
    int cause = scribe_error(session->scribe);
    bool is_alone = scribe_finish(session->scribe, &summary);
    if (cause && written)
        say("cannot write %s: %s", output->name, strerror(cause));
    written = written && !cause && output_finish(output);
    print_summary(&summary);
    USP_AUTO_FREE char *method = engine->describe(session->sampling.state);
    if (written)
        say("wrote %s (%s engine, %s)", output->name, engine->name, method);
    if (summary.lost_count)
        say("to lose fewer samples, lower -F; without root, also raise ulimit -l");
    usp_summary_deinit(&summary);
    int status = target_wait(&session->target);
    status = written ? status : STATUS_FAILURE;
    if (!is_alone) {
        output_discard(output);
        _exit(status);
    }
    return status;
}

static int record_prepared_target(const struct request *request, struct session *session,
                                  struct output *output)
{
    struct usp_engine_options options = {
        .pid = session->target.pid,
        .starts_at_exec = request->argv,
        .frequency = request->frequency,
        .mode = request->mode,
        .collecting = {.keeps_samples = true, .finds_functions = true},
    };
    session->sampling.engine = request->engine;
    int status = choose_engine(&options, &session->sampling);
    if (!status)
        status = target_start(&session->target);
    if (status)
        target_abandon(&session->target);
    return status ? status : record_started_target(request, session, output);
}

static int run_record(int argc, char **argv)
{
    struct request request = {.output_path = "unspool.usp", .naming = USP_NAME_LINES};
    struct output output;
    if (parse_request(argc, argv, &request) || !output_open(&output, request.output_path))
        return STATUS_FAILURE;
    struct session session = {.target = {.argv = request.argv,
                                         .pid = request.pid,
                                         .prints_to_stderr = output_shares_stdout(&output)}};
    int status = target_prepare(&session.target);
    if (!status) {
        session.title = target_title(&session.target);
        status = record_prepared_target(&request, &session, &output);
        if (session.sampling.state)
            session.sampling.engine->destroy(session.sampling.state);
        free(session.title);
    }
    target_deinit(&session.target);
    output_discard(&output);
    return status;
}

const struct verb verb_record = {
    .name = "record",
    .purpose = "profile a command or a running process",
    .usage =
        "usage: unspool record [OPTIONS] -- COMMAND...\n"
        "       unspool record [OPTIONS] -p PID\n"
        "\n"
        "Samples the target, with its threads and children, until it ends, -d passes or\n"
        "Ctrl-C is pressed. Returns the command's exit status.\n"
        "\n"
        "  -o, --output FILE       a recording (default: unspool.usp), or a report if FILE\n"
        "                          ends in .html, .folded, .jsonl or .txt. With -, the\n"
        "                          command's standard output goes to standard error\n"
        "  -F, --frequency HZ      samples a second (default: 999, or 99 for --mode wall)\n"
        "  -d, --duration SECONDS  stop then, and end the command and its children\n"
        "  -p, --pid PID           a process that is already running\n"
        "  --no-inline             function names, but no source lines or inlined calls\n"
        "  --engine NAME           perf, ptrace, or auto (default) for the first of those\n"
        "                          that is permitted. ptrace needs no perf events\n"
        "  --mode cpu|wall         sample threads as they run (default), or also as they wait\n",
    .run = run_record,
};
