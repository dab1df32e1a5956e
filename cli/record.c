/* unspool record */
#include "cli.h"
#include "engine_choice.h"
#include "heap.h"
#include "output.h"
#include "record_request.h"
#include "scribe.h"
#include "script_target.h"

#include "base/clock.h"

#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

enum {
    NS_PER_MS = 1000000,
    /* Leaves time to name a chunk and write it within the second. */
    CHUNK_NS = 800 * NS_PER_MS,
    /* So that a Ctrl-C too many does not cost names that were about to come. */
    NAMING_PATIENCE_NS = 2000 * NS_PER_MS,
};

struct session {
    struct target target;
    struct sampling sampling;
    struct scribe *scribe;
    char *title;
    uint64_t sample_count;
};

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
    if (summary.lost_count && request->sampling.mode != USP_SAMPLE_OFF_CPU)
        say("to lose fewer samples, lower -F%s",
            engine == &usp_perf_engine ? "; without root, also raise ulimit -l" : "");
    USP_AUTO_FREE char *statistics =
        request->shows_statistics ? engine->statistics(session->sampling.state) : NULL;
    if (statistics)
        fputs(statistics, stderr);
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
    struct usp_engine_options options = request->sampling;
    options.pid = session->target.pid;
    session->sampling.engine = request->engine;
    if (options.pid) /* a whole machine's recorder runs for long, and had better stay small */
        prefer_huge_heap_pages();
    int status = choose_engine(&options, target_runs_script(&session->target), &session->sampling);
    if (!status)
        status = target_start(&session->target);
    if (status)
        target_abandon(&session->target);
    return status ? status : record_started_target(request, session, output);
}

static int record(const struct request *request)
{
    struct output output;
    if (!output_open(&output, request->output_path))
        return STATUS_FAILURE;
    struct session session = {.target = {.argv = request->argv,
                                         .pid = request->sampling.pid,
                                         .cgroup = request->cgroup,
                                         .prints_to_stderr = output_shares_stdout(&output)}};
    int status = target_prepare(&session.target);
    if (!status) {
        session.title = target_title(&session.target);
        status = record_prepared_target(request, &session, &output);
        if (session.sampling.state)
            session.sampling.engine->destroy(session.sampling.state);
        free(session.title);
    }
    target_deinit(&session.target);
    output_discard(&output);
    return status;
}

static int run_record(int argc, char **argv)
{
    struct request request;
    int status = parse_record_request(argc, argv, &request) ? STATUS_FAILURE : record(&request);
    free(request.cgroup);
    return status;
}

const struct verb verb_record = {
    .name = "record",
    .purpose = "profile a command, a process, a cgroup or the machine",
    .usage =
        "usage: unspool record [OPTIONS] -- COMMAND...\n"
        "       unspool record [OPTIONS] (-p PID | --cgroup PATH | -a)\n"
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
        "  --cgroup PATH           all tasks in a cgroup and below it: its folder, or its path\n"
        "                          as /proc/PID/cgroup shows it\n"
        "  -a, --all               all tasks of the machine\n"
        "  --no-inline             function names, but no source lines or inlined calls\n"
        "  --engine NAME           ebpf, perf, ptrace, or auto (default) for the first of\n"
        "                          those that is permitted. ebpf needs root, ptrace nothing.\n"
        "                          For Node, Python and Ruby, auto puts ptrace before perf\n"
        "  --mode cpu|wall|off-cpu sample threads as they run (default), or also as they wait;\n"
        "                          or take each wait, weighted by its length, whatever -F is\n"
        "\n"
        "For the ebpf engine:\n"
        "  --table-memory SIZE     for unwind tables in the kernel (default: 4M)\n"
        "  --check                 unwind each sample in user space too, and compare\n"
        "  --stats                 print why samples left the kernel, and what it all cost\n",
    .run = run_record,
};
