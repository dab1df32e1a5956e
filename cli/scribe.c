#include "scribe.h"

#include "threading.h"

#include "base/clock.h"
#include "base/lock.h"
#include "profile/chunk.h"
#include "symbol/debuginfod.h"
#include "walk/module.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

enum {
    /* How long a chunk waits for a download, if its sink has saved it and if not. */
    SAVED_PATIENCE_MS = 30000,
    UNSAVED_PATIENCE_MS = 250,
    CLOSING_PATIENCE_MS = 3000,
    DOWNLOAD_POLL_MS = 10,
    LOCAL_NAMING_MS = 2000, /* for the chunks that have waited, before a hurry takes effect */
    /* If the sink cannot wait: how long a chunk may take to name, and may queue before that. */
    LONGEST_NAMING_MS = 4000,
    LONGEST_QUEUED_MS = 5000,
};

static const char fallen_behind[] = "naming has fallen behind, so some frames have no names";

struct job {
    struct usp_profile *chunk; /* NULL marks the end */
    uint8_t *unnamed;          /* its bytes, as it came */
    uint64_t submitted_ns;
    uint64_t end_ns; /* of its times, which its bytes do not hold */
};

struct scribe {
    struct sink *sink;
    enum usp_naming naming;
    struct usp_namer *namer;
    struct usp_summary summary;
    atomic_int error_number;

    pthread_t thread;
    pthread_t saver;         /* takes chunks to the sink when their names are late */
    pthread_mutex_t writing; /* held around the sink's calls, and taken before `lock` */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct job *queue;  /* a job stays until it is stored */
    size_t saved_count; /* of its first jobs */
    bool is_naming;     /* the first job; or, if `is_overtaken`, one that the saver has stored */
    bool is_overtaken;
    uint64_t naming_since_ns;
    uint64_t downloads_end_ns; /* nothing waits for a download after this */
    uint64_t spared_until_ns;  /* from a hurry */
    bool is_hurried;
    bool has_stray_thread;
    /* The modules that the namer may hold, and those of them that the saver has seen depart. */
    struct {
        struct usp_module *key;
    } * namers_modules;
    struct usp_module **departed;
};

static uint64_t ms_after(uint64_t time_ns, unsigned milliseconds)
{
    return time_ns + (uint64_t)milliseconds * USP_NS_PER_MS;
}

static void note_error(struct scribe *scribe, int cause)
{
    if (!scribe->error_number)
        scribe->error_number = cause;
}

/* Takes from the chunk the files that have been overwritten, and any names that came from them. */
static void disown_spoilt_files(struct usp_profile *chunk)
{
    USP_EACH (module, chunk->modules) {
        if (!module->live || !module->live->object || !usp_object_is_spoilt(module->live->object))
            continue;
        module->live = NULL;
        USP_EACH (location, chunk->locations)
            if (&chunk->modules[location->module] == module)
                location->line_count = 0;
        USP_AUTO_FREE char *note =
            usp_format("%s was overwritten during the recording, so some frames have no names",
                       chunk->strings[module->path]);
        usp_profile_note(chunk, note);
    }
}

/* Waits a moment for a download that began at `since_ns`. False once it is time to go on. */
static bool await_download(struct scribe *scribe, const struct job *job, uint64_t since_ns)
{
    USP_HOLD(&scribe->lock);
    uint64_t end_ns = scribe->sink->save
                          ? ms_after(USP_MIN(since_ns, job->submitted_ns), SAVED_PATIENCE_MS)
                          : ms_after(since_ns, UNSAVED_PATIENCE_MS);
    uint64_t now_ns = usp_now_ns();
    if (!since_ns || now_ns >= USP_MIN(end_ns, scribe->downloads_end_ns))
        return false;
    scribe->spared_until_ns = ms_after(now_ns, LOCAL_NAMING_MS);
    wait_until(&scribe->changed, &scribe->lock, ms_after(now_ns, DOWNLOAD_POLL_MS));
    return true;
}

static void look_up_names(struct scribe *scribe, const struct job *job)
{
    disown_spoilt_files(job->chunk);
    usp_namer_name(scribe->namer, job->chunk, NULL);
    while (await_download(scribe, job, usp_namer_catch_up(scribe->namer, job->chunk)))
        disown_spoilt_files(job->chunk);
    usp_namer_note_missing(scribe->namer, job->chunk);
    disown_spoilt_files(job->chunk);
}

/* Waits for a job. Gives the note for a chunk that is not to be named, or else NULL. */
static struct job begin_job(struct scribe *scribe, const char **excuse)
{
    USP_HOLD(&scribe->lock);
    while (!arrlenu(scribe->queue))
        pthread_cond_wait(&scribe->changed, &scribe->lock);
    struct job job = scribe->queue[0];
    scribe->naming_since_ns = usp_now_ns();
    bool is_late = !scribe->sink->save &&
                   scribe->naming_since_ns > ms_after(job.submitted_ns, LONGEST_QUEUED_MS);
    *excuse = scribe->is_hurried ? "naming was interrupted, so some frames have no names"
              : is_late          ? fallen_behind
                                 : NULL;
    scribe->is_naming = job.chunk && !*excuse;
    if (scribe->is_naming) {
        USP_EACH (module, job.chunk->modules)
            hmputs(scribe->namers_modules, (__typeof__(*scribe->namers_modules)){module->live});
        pthread_cond_broadcast(&scribe->changed);
    }
    return job;
}

enum outcome {
    TO_STORE,
    OVERTAKEN, /* the saver has stored the chunk */
    REPLACED,  /* another thread has taken over */
};

static enum outcome end_naming(struct scribe *scribe)
{
    USP_HOLD(&scribe->lock);
    if (scribe->has_stray_thread)
        return REPLACED;
    enum outcome outcome = scribe->is_overtaken ? OVERTAKEN : TO_STORE;
    scribe->is_naming = scribe->is_overtaken = false;
    return outcome;
}

static void release_modules(struct scribe *scribe, struct usp_profile *chunk)
{
    pthread_mutex_lock(&scribe->lock);
    bool has_namer = !scribe->has_stray_thread;
    USP_EACH (module, scribe->departed)
        arrput(chunk->departing, *module);
    arrfree(scribe->departed);
    USP_EACH (module, chunk->departing)
        (void)hmdel(scribe->namers_modules, *module);
    pthread_mutex_unlock(&scribe->lock);
    if (has_namer)
        usp_namer_see_off(scribe->namer, chunk);
}

/* With `writing` held. */
static void store(struct scribe *scribe, struct usp_profile *chunk)
{
    usp_summary_add(&scribe->summary, chunk);
    note_error(scribe, scribe->sink->store(scribe->sink, chunk));
}

static void store_first(struct scribe *scribe, struct usp_profile *chunk)
{
    USP_HOLD(&scribe->writing);
    pthread_mutex_lock(&scribe->lock);
    arrfree(scribe->queue[0].unnamed);
    arrdel(scribe->queue, 0);
    scribe->saved_count -= scribe->saved_count > 0;
    pthread_cond_broadcast(&scribe->changed); /* the saver may be waiting for this job */
    pthread_mutex_unlock(&scribe->lock);
    store(scribe, chunk);
}

static void *work(void *context)
{
    struct scribe *scribe = context;
    const char *excuse;
    for (struct job job; (job = begin_job(scribe, &excuse)).chunk;) {
        if (excuse)
            usp_profile_note(job.chunk, excuse);
        else
            look_up_names(scribe, &job);
        enum outcome outcome = excuse ? TO_STORE : end_naming(scribe);
        if (outcome == REPLACED)
            return NULL;
        release_modules(scribe, job.chunk);
        if (outcome == TO_STORE)
            store_first(scribe, job.chunk);
        usp_profile_destroy(job.chunk);
    }
    USP_HOLD(&scribe->writing);
    note_error(scribe, scribe->sink->finish(scribe->sink));
    return NULL;
}

static struct usp_profile *decode(const struct scribe *scribe, const struct job *job)
{
    struct usp_profile *chunk = usp_profile_create(true);
    usp_chunk_decode((struct usp_bytes){job->unnamed, arrlenu(job->unnamed)}, chunk);
    chunk->times.end = job->end_ns;
    if (scribe->naming == USP_NAME_FUNCTIONS)
        usp_profile_drop_lines(chunk); /* those that came with the samples */
    return chunk;
}

/* Waits until the first job that is not saved is overdue. Returns false if that is the end. */
static bool await_overdue(struct scribe *scribe)
{
    USP_HOLD(&scribe->lock);
    for (;;) {
        if (scribe->saved_count == arrlenu(scribe->queue)) {
            pthread_cond_wait(&scribe->changed, &scribe->lock);
            continue;
        }
        struct job job = scribe->queue[scribe->saved_count];
        uint64_t due_ns = job.submitted_ns + LONGEST_UNSAVED_NS;
        if (!job.chunk || due_ns <= usp_now_ns())
            return job.chunk;
        wait_until(&scribe->changed, &scribe->lock, due_ns);
    }
}

/* False if it has been stored meanwhile. */
static bool take_overdue(struct scribe *scribe, struct job *job)
{
    USP_HOLD(&scribe->lock);
    if (scribe->saved_count == arrlenu(scribe->queue))
        return false;
    *job = scribe->queue[scribe->saved_count];
    if (!job->chunk || job->submitted_ns + LONGEST_UNSAVED_NS > usp_now_ns())
        return false;
    scribe->saved_count++;
    return true;
}

/* On a third thread, as the namer may hang in a library, and sampling must not wait for a disk. */
static void *save_overdue(void *context)
{
    struct scribe *scribe = context;
    while (await_overdue(scribe)) {
        USP_HOLD(&scribe->writing);
        struct job job;
        if (!take_overdue(scribe, &job))
            continue;
        struct usp_profile *chunk = decode(scribe, &job);
        note_error(scribe, scribe->sink->save(scribe->sink, chunk));
        usp_profile_destroy(chunk);
    }
    return NULL;
}

/* With `lock` held. */
static bool is_stuck(const struct scribe *scribe)
{
    return scribe->is_naming &&
           usp_now_ns() >= ms_after(scribe->naming_since_ns, LONGEST_NAMING_MS);
}

/* Waits until a job is held up by naming that takes too long. Returns false at the end. */
static bool await_stuck(struct scribe *scribe)
{
    USP_HOLD(&scribe->lock);
    for (;;) {
        bool has_job = arrlenu(scribe->queue);
        if (has_job && (!scribe->queue[0].chunk || is_stuck(scribe)))
            return scribe->queue[0].chunk;
        if (has_job && scribe->is_naming)
            wait_until(&scribe->changed, &scribe->lock,
                       ms_after(scribe->naming_since_ns, LONGEST_NAMING_MS));
        else
            pthread_cond_wait(&scribe->changed, &scribe->lock);
    }
}

/* Takes the first job away, and leaves it only its bytes: none, if the namer has moved on. */
static struct job take_stuck(struct scribe *scribe)
{
    USP_HOLD(&scribe->lock);
    if (!arrlenu(scribe->queue) || !scribe->queue[0].chunk || !is_stuck(scribe))
        return (struct job){0};
    struct job job = scribe->queue[0];
    arrdel(scribe->queue, 0);
    if (scribe->is_overtaken) { /* or else it is the chunk that the namer has */
        USP_EACH (module, job.chunk->departing) {
            if (hmgeti(scribe->namers_modules, *module) >= 0)
                arrput(scribe->departed, *module);
            else
                usp_module_destroy(*module);
        }
        usp_profile_destroy(job.chunk);
    }
    scribe->is_overtaken = true;
    job.chunk = NULL;
    return job;
}

/* In place of save_overdue, for a sink that cannot wait. The namer goes on, for later chunks. */
static void *overtake_stuck(void *context)
{
    struct scribe *scribe = context;
    while (await_stuck(scribe)) {
        USP_HOLD(&scribe->writing);
        struct job job = take_stuck(scribe);
        if (!job.unnamed)
            continue;
        struct usp_profile *chunk = decode(scribe, &job);
        usp_profile_note(chunk, fallen_behind);
        store(scribe, chunk);
        usp_profile_destroy(chunk);
        arrfree(job.unnamed);
    }
    return NULL;
}

struct scribe *scribe_start(enum usp_naming naming, struct usp_kernel_symbols *kernel,
                            struct sink *sink)
{
    struct scribe *scribe = USP_NEW(struct scribe);
    *scribe = (struct scribe){
        .sink = sink,
        .naming = naming,
        .namer = usp_namer_create(naming, kernel),
        .writing = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
        .downloads_end_ns = UINT64_MAX,
    };
    usp_namer_never_wait(scribe->namer);
    start_thread(&scribe->thread, work, scribe);
    start_thread(&scribe->saver, sink->save ? save_overdue : overtake_stuck, scribe);
    return scribe;
}

void scribe_submit(struct scribe *scribe, struct usp_profile *chunk)
{
    struct job job = {chunk, chunk ? usp_chunk_encode(chunk) : NULL, usp_now_ns(),
                      chunk ? chunk->times.end : 0};
    USP_HOLD(&scribe->lock);
    arrput(scribe->queue, job);
    pthread_cond_broadcast(&scribe->changed);
}

int scribe_error(struct scribe *scribe)
{
    return scribe->error_number;
}

void scribe_close(struct scribe *scribe)
{
    scribe_submit(scribe, NULL);
    USP_HOLD(&scribe->lock);
    scribe->downloads_end_ns = ms_after(usp_now_ns(), CLOSING_PATIENCE_MS);
}

/* With `lock` held. A thread that is stuck in a library cannot be interrupted, so it is left. */
static void replace_naming_thread(struct scribe *scribe)
{
    if (!scribe->is_overtaken)
        scribe->queue[0].chunk = decode(scribe, scribe->queue);
    scribe->is_naming = scribe->is_overtaken = false;
    scribe->has_stray_thread = scribe->is_hurried = true;
    pthread_detach(scribe->thread);
    start_thread(&scribe->thread, work, scribe);
}

bool scribe_wait(struct scribe *scribe)
{
    enum {
        MOMENT_NS = 100000000
    };
    pthread_mutex_lock(&scribe->lock);
    if (scribe->is_overtaken)
        replace_naming_thread(scribe);
    pthread_mutex_unlock(&scribe->lock);
    struct timespec deadline = usp_timespec(usp_clock_ns(CLOCK_REALTIME) + MOMENT_NS);
    return pthread_timedjoin_np(scribe->thread, NULL, &deadline) != ETIMEDOUT;
}

void scribe_hurry(struct scribe *scribe)
{
    USP_HOLD(&scribe->lock);
    scribe->downloads_end_ns = 0;
    if (usp_now_ns() < scribe->spared_until_ns)
        return;
    if (scribe->is_naming)
        replace_naming_thread(scribe);
    scribe->is_hurried = true;
}

bool scribe_finish(struct scribe *scribe, struct usp_summary *summary)
{
    pthread_join(scribe->saver, NULL);
    *summary = scribe->summary;
    if (scribe->has_stray_thread)
        return false;
    usp_namer_destroy(scribe->namer);
    hmfree(scribe->namers_modules);
    arrfree(scribe->queue);
    free(scribe);
    return !usp_debuginfod_is_busy();
}
