/* unspool agent */
#include "courier.h"
#include "notes.h"
#include "output.h"
#include "request.h"
#include "session.h"

#include "base/clock.h"
#include "export/losses.h"
#include "profile/chunk.h"
#include "profile/kernel_addresses.h"
#include "profile/recording.h"

#include <inttypes.h>
#include <malloc.h>

enum {
    FLUSH_SECONDS = 5
};

struct agent {
    struct sink sink;
    const struct agent_request *request;
    struct courier couriers[PROTOCOL_COUNT];
    size_t courier_count;
    struct spool recordings;
    struct amount written;
    struct amount unwritten;
    struct amount rotated;

    struct usp_profile *interval;
    uint64_t interval_start_ns;
    uint64_t stored_up_to_ns;
    uint64_t due_ns;
    struct note_log notes;
};

static void write_recording(struct agent *agent)
{
    USP_AUTO_FREE char *bytes = NULL;
    size_t size;
    FILE *out = usp_allocated(open_memstream(&bytes, &size));
    usp_recording_begin(out);
    usp_recording_append(agent->interval, out);
    usp_recording_end(out);
    fclose(out);
    uint64_t count = agent->interval->sample_count;
    struct usp_error error;
    bool written = spool_put(&agent->recordings, (struct usp_bytes){usp_allocated(bytes), size},
                             count, &agent->rotated, &error);
    add_amount(written ? &agent->written : &agent->unwritten, (struct amount){1, count});
    if (!written)
        say("dropped a recording of %" PRIu64 " samples, %" PRIu64 " so far: %s", count,
            agent->unwritten.profiles, error.message);
}

static void dispatch(struct agent *agent)
{
    struct usp_profile *profile = agent->interval;
    if (agent->request->folder)
        write_recording(agent);
    for (struct courier *courier = agent->couriers;
         courier < agent->couriers + agent->courier_count; courier++) {
        struct parcel *parcels =
            parcels_of(profile, &agent->request->identity, courier->client.endpoint);
        USP_EACH (parcel, parcels) {
            courier_hand(courier, parcel);
            arrfree(parcel->bytes);
        }
        arrfree(parcels);
    }
}

static void log_unsampled(const struct usp_profile *profile)
{
    struct usp_losses losses = {0};
    usp_losses_add(&losses, profile);
    usp_losses_print(&losses, "unspool: in the last interval, ", stderr);
    usp_losses_deinit(&losses);
}

static void end_interval(struct agent *agent)
{
    uint64_t now_ns = agent->stored_up_to_ns;
    struct usp_profile *profile = agent->interval;
    if (profile->lost_count)
        say("lost %" PRIu64 " samples in the last interval; to lose fewer, lower -F",
            profile->lost_count);
    log_unsampled(profile);
    if (profile->sample_count) {
        usp_profile_hide_kernel_addresses(profile, NULL);
        profile->times =
            (struct usp_range){USP_MIN(agent->interval_start_ns, profile->times.start), now_ns};
        dispatch(agent);
    }
    usp_profile_destroy(profile);
    malloc_trim(0);
    agent->interval = NULL;
    agent->interval_start_ns = now_ns;
}

static int store(struct sink *sink, struct usp_profile *chunk)
{
    struct agent *agent = (struct agent *)sink;
    agent->interval = agent->interval ?: usp_profile_create(agent->request->folder);
    note_log_add(&agent->notes, chunk);
    usp_chunk_merge(chunk, agent->interval);
    agent->stored_up_to_ns = chunk->times.end;
    uint64_t now_ns = chunk->times.end + sink->chunk_ns / 2;
    if (now_ns < agent->due_ns)
        return 0;
    uint64_t interval_ns = agent->request->interval_ns;
    agent->due_ns = now_ns + interval_ns - (now_ns - agent->due_ns) % interval_ns;
    end_interval(agent);
    return 0;
}

static int finish(struct sink *sink)
{
    struct agent *agent = (struct agent *)sink;
    if (agent->interval)
        end_interval(agent);
    return 0;
}

static bool open_destinations(struct agent *agent, struct usp_error *error)
{
    const struct agent_request *request = agent->request;
    for (enum protocol protocol = 0; protocol < PROTOCOL_COUNT; protocol++)
        if (request->endpoints[protocol].url &&
            !courier_init(&agent->couriers[agent->courier_count++], &request->endpoints[protocol],
                          request->spools, request->most_size, error))
            return false;
    return !request->folder ||
           spool_open(&agent->recordings, request->folder, ".usp", request->most_size, error);
}

static void serve(struct agent *agent, struct session *session)
{
    const struct agent_request *request = agent->request;
    const struct usp_engine *engine = session->sampling.engine;
    USP_AUTO_FREE char *method = engine->describe(session->sampling.state);
    say("profiling %s (%s engine, %s), in intervals of %g s",
        request->sampling.argv ? *request->sampling.argv : session->title, engine->name, method,
        (double)request->interval_ns / USP_NS_PER_S);
    uint64_t chunk_count = (request->interval_ns + USUAL_CHUNK_NS - 1) / USUAL_CHUNK_NS;
    agent->sink = (struct sink){.store = store,
                                .finish = finish,
                                .chunk_ns = request->interval_ns / chunk_count,
                                .keeps_time = true};
    agent->interval_start_ns = usp_now_ns();
    agent->due_ns = agent->interval_start_ns + request->interval_ns;
    /* Only now do threads inherit the blocked signals, and has a command been forked. */
    for (size_t i = 0; i < agent->courier_count; i++)
        courier_start(&agent->couriers[i]);
    session_run(session, &request->sampling, &agent->sink);
    print_summary(&session->summary);
    for (size_t i = 0; i < agent->courier_count; i++)
        courier_stop_by(&agent->couriers[i], usp_now_ns() + FLUSH_SECONDS * USP_NS_PER_S);
    for (size_t i = 0; i < agent->courier_count; i++)
        courier_finish(&agent->couriers[i]);
    if (request->folder)
        say("%s: wrote %" PRIu64 " recordings (%" PRIu64 " samples), dropped %" PRIu64 " (%" PRIu64
            "), removed the oldest %" PRIu64 " (%" PRIu64 ")",
            request->folder, agent->written.profiles, agent->written.samples,
            agent->unwritten.profiles, agent->unwritten.samples, agent->rotated.profiles,
            agent->rotated.samples);
}

static void close_destinations(struct agent *agent)
{
    for (size_t i = 0; i < agent->courier_count; i++)
        courier_deinit(&agent->couriers[i]);
    spool_close(&agent->recordings);
    note_log_deinit(&agent->notes);
}

static int run(const struct agent_request *request)
{
    struct agent agent = {.request = request};
    struct usp_error error;
    if (!open_destinations(&agent, &error)) {
        close_destinations(&agent);
        return fail("%s", error.message);
    }
    struct session session;
    int status = session_open(&session, &request->sampling, false);
    if (!status)
        serve(&agent, &session);
    close_destinations(&agent);
    return session_close(&session, status);
}

static int run_agent(int argc, char **argv)
{
    struct agent_request request;
    int status = parse_agent_request(argc, argv, &request) ?: run(&request);
    agent_request_deinit(&request);
    return status;
}

const struct verb verb_agent = {
    .name = "agent",
    .purpose = "profile all the time, and send or store each interval",
    .usage = "usage: unspool agent [OPTIONS] (-- COMMAND... | -p PID | --cgroup PATH | -a)\n"
             "\n"
             "Runs until the target ends, or SIGTERM comes. Returns a command's exit status.\n"
             "\n"
             "  --otlp URL              send to an OpenTelemetry collector (default, if there is\n"
             "                          no other destination: OTEL_EXPORTER_OTLP_ENDPOINT)\n"
             "  --otlp-threads          keep threads apart there; Pyroscope makes each a series\n"
             "  --pyroscope URL         send to Grafana Pyroscope\n"
             "  --dir DIR               write recordings there, and remove the oldest\n"
             "  --interval SECONDS      the length of a profile (default: 10)\n"
             "  --service NAME          (default: OTEL_SERVICE_NAME, or the program's name, or\n"
             "                          each systemd unit's or container's)\n"
             "  --label KEY=VALUE       for every profile; may be repeated\n"
             "  --headers-file FILE     lines of 'Name: value' for each request\n"
             "  --token-file FILE       a bearer token\n"
             "  --ca-file FILE          the authorities to trust, in place of the system's\n"
             "  --otlp-headers-file FILE\n"
             "                          the headers for OTLP alone, as two servers need\n"
             "  --otlp-token-file FILE  the token for OTLP alone\n"
             "  --otlp-ca-file FILE     the authorities for OTLP alone\n"
             "  --pyroscope-headers-file FILE\n"
             "                          the headers for Pyroscope alone\n"
             "  --pyroscope-token-file FILE\n"
             "                          the token for Pyroscope alone\n"
             "  --pyroscope-ca-file FILE\n"
             "                          the authorities for Pyroscope alone\n"
             "  --spool DIR             where profiles wait (default: ~/.local/state/unspool)\n"
             "  --max-size SIZE         of each spool, and of --dir (default: 256M)\n"
             "\n"
             "  -F, --frequency HZ      samples a second (default: 19)\n" SAMPLING_USAGE,
    .run = run_agent,
};
