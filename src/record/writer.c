/*
 * Three threads share a queue of chunks:
 *
 * - The sampling thread submits each chunk, with an encoded copy of it. It never waits for naming
 *   or for the disk.
 * - The naming thread names the first chunk in the queue, and passes it to the sink's `store`.
 *   Naming can be slow: it may wait for debuginfod, or hang in a library.
 * - The watchdog thread gets samples to the sink when naming is late, using the encoded copies. If
 *   the sink has `save`, the watchdog saves each overdue chunk, and the names follow later.
 *   Otherwise it removes the chunk from the queue and stores it unnamed.
 *
 * At the end, a naming thread that is still stuck is abandoned, and a new one empties the queue.
 */
#include "record/writer.h"

#include "base/clock.h"
#include "base/lock.h"
#include "os/threads.h"
#include "profile/chunk.h"
#include "profile/runtime_waits.h"
#include "symbol/debuginfod.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

enum {
    /* How long a chunk waits for a debuginfod download, with and without a sink that can save. */
    SAVED_TIMEOUT_MS = 30000,
    UNSAVED_TIMEOUT_MS = 250,
    CLOSING_TIMEOUT_MS = 3000,
    DOWNLOAD_POLL_MS = 10,
    LOCAL_NAMING_MS = 2000, /* how long a flush lets chunks that awaited a download be named */
    /* For a sink without `save`: how long a chunk may take to name, and may be queued first. */
    LONGEST_NAMING_MS = 4000,
    LONGEST_QUEUED_MS = 5000,
};

static const char fallen_behind[] = "naming has fallen behind, so some frames have no names";

struct job {
    struct usp_raw_profile *chunk; /* NULL marks the end of the queue */
    uint8_t *unnamed;              /* the chunk, encoded before naming */
    uint64_t submitted_ns;
    uint64_t end_ns; /* the end of the chunk's time range, which encoding loses */
};

struct usp_writer {
    struct usp_sink *sink;
    enum usp_naming naming;
    struct usp_namer *namer;
    struct usp_summary summary;
    atomic_int error_number;

    pthread_t naming_thread;
    pthread_t watchdog;      /* takes chunks to the sink when their names are late */
    pthread_mutex_t writing; /* held around the sink's calls, and taken before `lock` */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct job *queue;  /* a job stays here until it is stored */
    size_t saved_count; /* how many jobs at the front have gone to `save` */
    /*
     * The naming thread is at work: on the first job or, if `naming_timed_out`, on a job that the
     * watchdog has already removed and stored.
     */
    bool is_naming;
    bool naming_timed_out;
    uint64_t naming_since_ns;
    uint64_t downloads_end_ns;  /* nothing waits for a download after this */
    uint64_t no_flush_until_ns; /* a flush abandons no naming before this */
    bool is_flushing;
    bool has_abandoned_thread;
};

static uint64_t ms_after(uint64_t time_ns, unsigned milliseconds)
{
    return time_ns + (uint64_t)milliseconds * USP_NS_PER_MS;
}

static void note_error(struct usp_writer *writer, int cause)
{
    if (!writer->error_number)
        writer->error_number = cause;
}

/* Waits briefly for a download that began at `since_ns`. Returns false to stop waiting. */
static bool await_download(struct usp_writer *writer, const struct job *job, uint64_t since_ns)
{
    USP_HOLD(&writer->lock);
    uint64_t end_ns = writer->sink->save
                          ? ms_after(USP_MIN(since_ns, job->submitted_ns), SAVED_TIMEOUT_MS)
                          : ms_after(since_ns, UNSAVED_TIMEOUT_MS);
    uint64_t now_ns = usp_now_ns();
    if (!since_ns || now_ns >= USP_MIN(end_ns, writer->downloads_end_ns))
        return false;
    writer->no_flush_until_ns = ms_after(now_ns, LOCAL_NAMING_MS);
    usp_wait_until(&writer->changed, &writer->lock, ms_after(now_ns, DOWNLOAD_POLL_MS));
    return true;
}

static void look_up_names(struct usp_writer *writer, const struct job *job)
{
    usp_raw_profile_drop_spoilt(job->chunk);
    usp_namer_name(writer->namer, job->chunk);
    while (await_download(writer, job, usp_namer_catch_up(writer->namer, job->chunk)))
        usp_raw_profile_drop_spoilt(job->chunk);
    usp_namer_note_missing(writer->namer, job->chunk);
    usp_raw_profile_drop_spoilt(job->chunk);
    usp_namer_evict(writer->namer);
    usp_refine_wait_kinds(job->chunk->profile);
}

/* Waits for a job. If its chunk is not to be named, `*skip_reason` is a note; otherwise NULL. */
static struct job begin_job(struct usp_writer *writer, const char **skip_reason)
{
    USP_HOLD(&writer->lock);
    while (!arrlenu(writer->queue))
        pthread_cond_wait(&writer->changed, &writer->lock);
    struct job job = writer->queue[0];
    writer->naming_since_ns = usp_now_ns();
    bool is_late = !writer->sink->save &&
                   writer->naming_since_ns > ms_after(job.submitted_ns, LONGEST_QUEUED_MS);
    *skip_reason = writer->is_flushing ? "naming was interrupted, so some frames have no names"
                   : is_late           ? fallen_behind
                                       : NULL;
    writer->is_naming = job.chunk && !*skip_reason;
    if (writer->is_naming)
        pthread_cond_broadcast(&writer->changed);
    return job;
}

enum outcome {
    TO_STORE,
    TIMED_OUT, /* the watchdog has already stored the chunk */
    REPLACED,  /* this thread was abandoned, and another has taken over */
};

static enum outcome end_naming(struct usp_writer *writer)
{
    USP_HOLD(&writer->lock);
    if (writer->has_abandoned_thread)
        return REPLACED;
    enum outcome outcome = writer->naming_timed_out ? TIMED_OUT : TO_STORE;
    writer->is_naming = writer->naming_timed_out = false;
    return outcome;
}

/* The caller holds `writing`. */
static void store(struct usp_writer *writer, struct usp_profile *chunk)
{
    usp_summary_add(&writer->summary, chunk);
    note_error(writer, writer->sink->store(writer->sink, chunk));
}

static void store_first(struct usp_writer *writer, struct usp_profile *chunk)
{
    USP_HOLD(&writer->writing);
    pthread_mutex_lock(&writer->lock);
    arrfree(writer->queue[0].unnamed);
    arrdel(writer->queue, 0);
    writer->saved_count -= writer->saved_count > 0;
    pthread_cond_broadcast(&writer->changed); /* the watchdog may be waiting for this job */
    pthread_mutex_unlock(&writer->lock);
    store(writer, chunk);
}

static void *name_and_store(void *context)
{
    struct usp_writer *writer = context;
    const char *skip_reason;
    for (struct job job; (job = begin_job(writer, &skip_reason)).chunk;) {
        if (skip_reason)
            usp_profile_note(job.chunk->profile, skip_reason);
        else
            look_up_names(writer, &job);
        enum outcome outcome = skip_reason ? TO_STORE : end_naming(writer);
        if (outcome == REPLACED)
            return NULL;
        struct usp_profile *chunk = usp_raw_profile_finish(job.chunk);
        if (outcome == TO_STORE)
            store_first(writer, chunk);
        usp_profile_destroy(chunk);
    }
    USP_HOLD(&writer->writing);
    note_error(writer, writer->sink->finish(writer->sink));
    return NULL;
}

static struct usp_profile *decode(const struct usp_writer *writer, const struct job *job)
{
    struct usp_profile *chunk = usp_profile_create(true);
    usp_chunk_decode((struct usp_bytes){job->unnamed, arrlenu(job->unnamed)}, chunk);
    chunk->times.end = job->end_ns;
    if (writer->naming == USP_NAME_FUNCTIONS)
        usp_profile_drop_lines(chunk); /* runtimes supply lines with their samples */
    usp_refine_wait_kinds(chunk);      /* and names, which tell most kinds */
    return chunk;
}

/* Waits until the first unsaved job is overdue. Returns false at the end of the queue. */
static bool await_overdue(struct usp_writer *writer)
{
    USP_HOLD(&writer->lock);
    for (;;) {
        if (writer->saved_count == arrlenu(writer->queue)) {
            pthread_cond_wait(&writer->changed, &writer->lock);
            continue;
        }
        struct job job = writer->queue[writer->saved_count];
        uint64_t due_ns = job.submitted_ns + USP_LONGEST_UNSAVED_NS;
        if (!job.chunk || due_ns <= usp_now_ns())
            return job.chunk;
        usp_wait_until(&writer->changed, &writer->lock, due_ns);
    }
}

/* Returns false if the overdue job has been stored meanwhile. */
static bool take_overdue(struct usp_writer *writer, struct job *job)
{
    USP_HOLD(&writer->lock);
    if (writer->saved_count == arrlenu(writer->queue))
        return false;
    *job = writer->queue[writer->saved_count];
    if (!job->chunk || job->submitted_ns + USP_LONGEST_UNSAVED_NS > usp_now_ns())
        return false;
    writer->saved_count++;
    return true;
}

/* The watchdog thread for a sink with `save`. */
static void *save_overdue(void *context)
{
    struct usp_writer *writer = context;
    while (await_overdue(writer)) {
        USP_HOLD(&writer->writing);
        struct job job;
        if (!take_overdue(writer, &job))
            continue;
        struct usp_profile *chunk = decode(writer, &job);
        note_error(writer, writer->sink->save(writer->sink, chunk));
        usp_profile_destroy(chunk);
    }
    return NULL;
}

/* The caller holds `lock`. */
static bool is_stuck(const struct usp_writer *writer)
{
    return writer->is_naming &&
           usp_now_ns() >= ms_after(writer->naming_since_ns, LONGEST_NAMING_MS);
}

/* Waits until slow naming holds up a job. Returns false at the end of the queue. */
static bool await_stuck(struct usp_writer *writer)
{
    USP_HOLD(&writer->lock);
    for (;;) {
        bool has_job = arrlenu(writer->queue);
        if (has_job && (!writer->queue[0].chunk || is_stuck(writer)))
            return writer->queue[0].chunk;
        if (has_job && writer->is_naming)
            usp_wait_until(&writer->changed, &writer->lock,
                           ms_after(writer->naming_since_ns, LONGEST_NAMING_MS));
        else
            pthread_cond_wait(&writer->changed, &writer->lock);
    }
}

/*
 * Removes the first job, and returns it with only its encoded copy. Returns an empty job if the
 * naming thread has moved on meanwhile.
 */
static struct job take_stuck(struct usp_writer *writer)
{
    USP_HOLD(&writer->lock);
    if (!arrlenu(writer->queue) || !writer->queue[0].chunk || !is_stuck(writer))
        return (struct job){0};
    struct job job = writer->queue[0];
    arrdel(writer->queue, 0);
    /* The first job to time out is still in use by the naming thread, but later ones are not. */
    if (writer->naming_timed_out)
        usp_profile_destroy(usp_raw_profile_finish(job.chunk));
    writer->naming_timed_out = true;
    job.chunk = NULL;
    return job;
}

/* The watchdog thread for a sink without `save`. The naming thread goes on, for later chunks. */
static void *store_stuck(void *context)
{
    struct usp_writer *writer = context;
    while (await_stuck(writer)) {
        USP_HOLD(&writer->writing);
        struct job job = take_stuck(writer);
        if (!job.unnamed)
            continue;
        struct usp_profile *chunk = decode(writer, &job);
        usp_profile_note(chunk, fallen_behind);
        store(writer, chunk);
        usp_profile_destroy(chunk);
        arrfree(job.unnamed);
    }
    return NULL;
}

struct usp_writer *usp_writer_start(enum usp_naming naming, struct usp_kernel_symbols *kernel,
                                    struct usp_sink *sink)
{
    struct usp_writer *writer = USP_NEW(struct usp_writer);
    *writer = (struct usp_writer){
        .sink = sink,
        .naming = naming,
        .namer = usp_namer_create(&(struct usp_namer_options){
            .naming = naming, .kernel = kernel, .downloads = USP_DOWNLOAD_IN_BACKGROUND}),
        .writing = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .downloads_end_ns = UINT64_MAX,
    };

    usp_start_thread(&writer->naming_thread, name_and_store, writer);
    usp_start_thread(&writer->watchdog, sink->save ? save_overdue : store_stuck, writer);
    return writer;
}

void usp_writer_submit(struct usp_writer *writer, struct usp_raw_profile *chunk)
{
    struct job job = {chunk, chunk ? usp_chunk_encode(chunk->profile) : NULL, usp_now_ns(),
                      chunk ? chunk->profile->times.end : 0};
    USP_HOLD(&writer->lock);
    arrput(writer->queue, job);
    pthread_cond_broadcast(&writer->changed);
}

int usp_writer_error(struct usp_writer *writer)
{
    return writer->error_number;
}

void usp_writer_close(struct usp_writer *writer)
{
    usp_writer_submit(writer, NULL);
    USP_HOLD(&writer->lock);
    writer->downloads_end_ns = ms_after(usp_now_ns(), CLOSING_TIMEOUT_MS);
}

/*
 * The caller holds `lock`. A thread that is stuck in a library cannot be interrupted, so it is
 * detached, and a new thread stores the remaining chunks unnamed.
 */
static void replace_naming_thread(struct usp_writer *writer)
{
    if (!writer->naming_timed_out) {
        struct usp_raw_profile *copy = USP_NEW(struct usp_raw_profile);
        copy->profile = decode(writer, writer->queue);
        writer->queue[0].chunk = copy;
    }
    writer->is_naming = writer->naming_timed_out = false;
    writer->has_abandoned_thread = writer->is_flushing = true;
    pthread_detach(writer->naming_thread);
    usp_start_thread(&writer->naming_thread, name_and_store, writer);
}

bool usp_writer_wait(struct usp_writer *writer)
{
    enum {
        WAIT_NS = 100000000
    };
    pthread_mutex_lock(&writer->lock);
    if (writer->naming_timed_out)
        replace_naming_thread(writer);
    pthread_mutex_unlock(&writer->lock);
    struct timespec deadline = usp_timespec(usp_clock_ns(CLOCK_REALTIME) + WAIT_NS);
    return pthread_timedjoin_np(writer->naming_thread, NULL, &deadline) != ETIMEDOUT;
}

void usp_writer_flush(struct usp_writer *writer)
{
    USP_HOLD(&writer->lock);
    writer->downloads_end_ns = 0;
    if (usp_now_ns() < writer->no_flush_until_ns)
        return;
    if (writer->is_naming)
        replace_naming_thread(writer);
    writer->is_flushing = true;
}

bool usp_writer_finish(struct usp_writer *writer, struct usp_summary *summary)
{
    pthread_join(writer->watchdog, NULL);
    *summary = writer->summary;
    if (writer->has_abandoned_thread)
        return false;
    usp_namer_destroy(writer->namer);

    arrfree(writer->queue);
    free(writer);
    return !usp_debuginfod_is_busy();
}
