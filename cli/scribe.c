#include "scribe.h"

#include "threading.h"

#include "base/clock.h"
#include "base/lock.h"
#include "profile/chunk.h"
#include "walk/module.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

struct job {
    struct usp_profile *chunk; /* NULL marks the end */
    uint8_t *unnamed;          /* its bytes, as it came */
    uint64_t due_ns;
};

struct scribe {
    struct sink *sink;
    enum usp_naming naming;
    struct usp_namer *namer;
    struct usp_summary summary;
    atomic_int error_number;

    pthread_t thread;
    pthread_t saver;         /* if the sink saves */
    pthread_mutex_t writing; /* held around the sink's calls, and taken before `lock` */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct job *queue;  /* a job stays until it is stored */
    size_t saved_count; /* of its first jobs */
    bool is_naming;     /* the first job */
    bool is_hurried;
    bool has_stray_thread;
};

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

static void look_up_names(struct usp_namer *namer, struct usp_profile *chunk)
{
    disown_spoilt_files(chunk);
    usp_namer_name(namer, chunk, NULL);
    disown_spoilt_files(chunk);
}

/* Returns false if another thread has taken over meanwhile. */
static bool name(struct scribe *scribe, struct usp_profile *chunk)
{
    pthread_mutex_lock(&scribe->lock);
    bool is_hurried = scribe->is_hurried;
    scribe->is_naming = !is_hurried;
    pthread_mutex_unlock(&scribe->lock);
    if (is_hurried)
        usp_profile_note(chunk, "naming was interrupted, so some frames have no names");
    else
        look_up_names(scribe->namer, chunk);
    pthread_mutex_lock(&scribe->lock);
    bool is_stray = !is_hurried && scribe->has_stray_thread;
    bool has_namer = !scribe->has_stray_thread;
    scribe->is_naming = false;
    pthread_mutex_unlock(&scribe->lock);
    if (has_namer)
        usp_namer_see_off(scribe->namer, chunk);
    return !is_stray;
}

static void store(struct scribe *scribe, struct usp_profile *chunk)
{
    USP_HOLD(&scribe->writing);
    pthread_mutex_lock(&scribe->lock);
    arrfree(scribe->queue[0].unnamed);
    arrdel(scribe->queue, 0);
    scribe->saved_count -= scribe->saved_count > 0;
    pthread_cond_broadcast(&scribe->changed); /* the saver may be waiting for this job */
    pthread_mutex_unlock(&scribe->lock);
    usp_summary_add(&scribe->summary, chunk);
    note_error(scribe, scribe->sink->store(scribe->sink, chunk));
}

static struct usp_profile *next_chunk(struct scribe *scribe)
{
    USP_HOLD(&scribe->lock);
    while (!arrlenu(scribe->queue))
        pthread_cond_wait(&scribe->changed, &scribe->lock);
    return scribe->queue[0].chunk;
}

static void *work(void *context)
{
    struct scribe *scribe = context;
    for (struct usp_profile *chunk; (chunk = next_chunk(scribe));) {
        bool is_ours = name(scribe, chunk);
        if (is_ours)
            store(scribe, chunk);
        usp_profile_destroy(chunk);
        if (!is_ours)
            return NULL;
    }
    note_error(scribe, scribe->sink->finish(scribe->sink));
    return NULL;
}

static struct usp_profile *decode(const uint8_t *bytes)
{
    struct usp_profile *chunk = usp_profile_create(true);
    usp_chunk_decode((struct usp_bytes){bytes, arrlenu(bytes)}, chunk);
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
        if (!job.chunk || job.due_ns <= usp_now_ns())
            return job.chunk;
        wait_until(&scribe->changed, &scribe->lock, job.due_ns);
    }
}

/* NULL if it has been stored meanwhile. */
static const uint8_t *take_overdue(struct scribe *scribe)
{
    USP_HOLD(&scribe->lock);
    if (scribe->saved_count == arrlenu(scribe->queue))
        return NULL;
    struct job job = scribe->queue[scribe->saved_count];
    if (!job.chunk || job.due_ns > usp_now_ns())
        return NULL;
    scribe->saved_count++;
    return job.unnamed;
}

/* On a third thread, as the namer may hang in a library, and sampling must not wait for a disk. */
static void *save_overdue(void *context)
{
    struct scribe *scribe = context;
    while (await_overdue(scribe)) {
        USP_HOLD(&scribe->writing);
        const uint8_t *unnamed = take_overdue(scribe);
        if (!unnamed)
            continue;
        struct usp_profile *chunk = decode(unnamed);
        if (scribe->naming == USP_NAME_FUNCTIONS)
            usp_profile_drop_lines(chunk); /* those that came with the samples */
        note_error(scribe, scribe->sink->save(scribe->sink, chunk));
        usp_profile_destroy(chunk);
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
    };
    start_thread(&scribe->thread, work, scribe);
    if (sink->save)
        start_thread(&scribe->saver, save_overdue, scribe);
    return scribe;
}

void scribe_submit(struct scribe *scribe, struct usp_profile *chunk)
{
    struct job job = {chunk, chunk ? usp_chunk_encode(chunk) : NULL,
                      usp_now_ns() + LONGEST_UNSAVED_NS};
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
}

bool scribe_wait(struct scribe *scribe)
{
    enum {
        MOMENT_NS = 100000000
    };
    struct timespec deadline = usp_timespec(usp_clock_ns(CLOCK_REALTIME) + MOMENT_NS);
    return pthread_timedjoin_np(scribe->thread, NULL, &deadline) != ETIMEDOUT;
}

void scribe_hurry(struct scribe *scribe)
{
    pthread_mutex_lock(&scribe->lock);
    /* A library that waits for a server cannot be interrupted, so its thread is left to it. */
    if (scribe->is_naming && !scribe->is_hurried) {
        scribe->queue[0].chunk = decode(scribe->queue[0].unnamed);
        scribe->has_stray_thread = true;
        pthread_detach(scribe->thread);
        start_thread(&scribe->thread, work, scribe);
    }
    scribe->is_hurried = true;
    pthread_mutex_unlock(&scribe->lock);
}

bool scribe_finish(struct scribe *scribe, struct usp_summary *summary)
{
    if (scribe->sink->save)
        pthread_join(scribe->saver, NULL);
    *summary = scribe->summary;
    if (scribe->has_stray_thread)
        return false;
    usp_namer_destroy(scribe->namer);
    arrfree(scribe->queue);
    free(scribe);
    return true;
}
