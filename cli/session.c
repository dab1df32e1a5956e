#include "session.h"

#include "heap.h"
#include "script_target.h"
#include "target_title.h"

#include "base/clock.h"
#include "source/priority.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    /* So that a Ctrl-C too many does not cost names that were about to come. */
    NAMING_PATIENCE_NS = 2000 * USP_NS_PER_MS,
};

int session_open(struct session *session, const struct sampling_request *request,
                 bool prints_to_stderr)
{
    *session = (struct session){.target = {.argv = request->argv,
                                           .pid = request->options.pid,
                                           .cgroup = request->cgroup,
                                           .prints_to_stderr = prints_to_stderr},
                                .sampling.engine = request->engine};
    struct target *target = &session->target;
    int status = target_prepare(target);
    if (status)
        return status;
    session->title = request->title ? usp_strdup(request->title) : target_title(target);
    struct usp_engine_options options = request->options;
    options.pid = target->pid;
    options.pauser = target->pauser.pid ? &target->pauser : NULL;
    /* A whole machine's recorder runs for long, as does an agent, and had better stay small. */
    if (options.pid && request->verb == &verb_record)
        prefer_huge_heap_pages();
    status = choose_engine(request->verb, &options, target_runs_script(target), &session->sampling);
    if (!status)
        status = target_start(target);
    if (status)
        target_abandon(target);
    return status;
}

static void submit_chunk(struct session *session, const struct sink *sink)
{
    struct usp_profile *chunk = session->sampling.engine->take(session->sampling.state);
    if (!chunk && !sink->keeps_time)
        return;
    chunk = chunk ?: usp_profile_create(true);
    struct utsname host;
    uname(&host);
    chunk->title = usp_profile_string(chunk, session->title);
    chunk->host = usp_profile_string(chunk, host.nodename);
    uint64_t date_ns = usp_clock_ns(CLOCK_REALTIME);
    chunk->epoch_ns = date_ns - usp_now_ns();
    if (sink->keeps_time) /* naming may hold it up */
        chunk->times.end = usp_now_ns();
    session->sample_count += chunk->sample_count;
    scribe_submit(session->scribe, chunk);
}

static void sample(struct session *session, uint64_t duration_ns, struct sink *sink)
{
    struct target *target = &session->target;
    const struct sampling *sampling = &session->sampling;
    struct pollfd events[] = {{target->exit_fd, POLLIN, 0},
                              {target->signal_fd, POLLIN, 0},
                              {sink->take_input ? STDIN_FILENO : -1, POLLIN, 0},
                              {target->child_fd, POLLIN, 0},
                              {sampling->engine->start(sampling->state), POLLIN, 0}};
    /* A short-lived program's files must be opened before they can be deleted. */
    if (sampling->engine->drain)
        usp_run_promptly();
    uint64_t start_ns = usp_now_ns();
    uint64_t end_ns = duration_ns ? start_ns + duration_ns : UINT64_MAX;
    uint64_t chunk_end_ns = start_ns + sink->chunk_ns;
    for (uint64_t now_ns = start_ns; now_ns < end_ns && !scribe_error(session->scribe);) {
        uint64_t wait_ns = USP_MIN(end_ns, chunk_end_ns) - now_ns;
        poll(events, USP_COUNT(events), (int)(wait_ns / USP_NS_PER_MS) + 1);
        if (sampling->engine->drain)
            sampling->engine->drain(sampling->state);
        if (events[0].revents || (events[1].revents && target_pass_signal(target)))
            return;
        if (sink->take_input && events[2].revents && !sink->take_input(sink))
            break;
        if (target->argv)
            target_reap(target);
        now_ns = usp_now_ns();
        if (now_ns >= chunk_end_ns) {
            submit_chunk(session, sink);
            chunk_end_ns = now_ns + sink->chunk_ns - (now_ns - start_ns) % sink->chunk_ns;
        }
        if (!target->argv && !sink->keeps_time) /* a command has the terminal to itself */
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

int session_run(struct session *session, const struct sampling_request *request, struct sink *sink)
{
    session->has_run = true;
    struct usp_kernel_symbols *kernel = usp_kernel_symbols_asking(
        session->sampling.engine->name_in_kernel, session->sampling.state);
    session->scribe = scribe_start(request->naming, kernel, sink);
    sample(session, request->duration_ns, sink);
    session->sampling.engine->stop(session->sampling.state);
    submit_chunk(session, sink);
    complete_output(session);
    int cause = scribe_error(session->scribe);
    session->has_stray_thread = !scribe_finish(session->scribe, &session->summary);
    return cause;
}

int session_close(struct session *session, int status)
{
    int command_status = session->has_run ? target_wait(&session->target) : STATUS_FAILURE;
    if (session->has_stray_thread)
        _exit(status ?: command_status);
    usp_summary_deinit(&session->summary);
    if (session->sampling.state)
        session->sampling.engine->destroy(session->sampling.state);
    free(session->title);
    target_deinit(&session->target);
    return status ?: command_status;
}
