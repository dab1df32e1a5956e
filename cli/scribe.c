#include "scribe.h"

#include "cli.h"
#include "profile/chunk.h"
#include "walk/module.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

struct scribe {
    struct sink *sink;
    struct usp_namer *namer;
    struct usp_summary summary;
    atomic_int error_number;

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t submitted;
    struct usp_profile **queue; /* NULL in it marks the end */
    uint8_t *unnamed;           /* the bytes of the chunk that is being named, as it came */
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
    uint8_t *unnamed = usp_chunk_encode(chunk);
    pthread_mutex_lock(&scribe->lock);
    bool is_hurried = scribe->is_hurried;
    scribe->unnamed = is_hurried ? NULL : unnamed;
    pthread_mutex_unlock(&scribe->lock);
    if (is_hurried)
        usp_profile_note(chunk, "naming was interrupted, so some frames have no names");
    else
        look_up_names(scribe->namer, chunk);
    pthread_mutex_lock(&scribe->lock);
    bool is_stray = !is_hurried && scribe->has_stray_thread;
    bool has_namer = !scribe->has_stray_thread;
    scribe->unnamed = NULL;
    pthread_mutex_unlock(&scribe->lock);
    arrfree(unnamed);
    if (has_namer)
        usp_namer_see_off(scribe->namer, chunk);
    return !is_stray;
}

static void store(struct scribe *scribe, struct usp_profile *chunk)
{
    usp_summary_add(&scribe->summary, chunk);
    note_error(scribe, scribe->sink->store(scribe->sink, chunk));
}

static struct usp_profile *next_chunk(struct scribe *scribe)
{
    pthread_mutex_lock(&scribe->lock);
    while (!arrlenu(scribe->queue))
        pthread_cond_wait(&scribe->submitted, &scribe->lock);
    struct usp_profile *chunk = scribe->queue[0];
    arrdel(scribe->queue, 0);
    pthread_mutex_unlock(&scribe->lock);
    return chunk;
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

static void start_thread(struct scribe *scribe)
{
    int cause = pthread_create(&scribe->thread, NULL, work, scribe);
    if (cause)
        exit(fail("cannot start a thread: %s", strerror(cause)));
}

struct scribe *scribe_start(enum usp_naming naming, struct sink *sink)
{
    struct scribe *scribe = USP_NEW(struct scribe);
    *scribe = (struct scribe){
        .sink = sink,
        .namer = usp_namer_create(naming, usp_kernel_symbols_create("/proc/kallsyms", NULL, 0)),
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .submitted = PTHREAD_COND_INITIALIZER,
    };
    start_thread(scribe);
    return scribe;
}

void scribe_submit(struct scribe *scribe, struct usp_profile *chunk)
{
    pthread_mutex_lock(&scribe->lock);
    arrput(scribe->queue, chunk);
    pthread_cond_signal(&scribe->submitted);
    pthread_mutex_unlock(&scribe->lock);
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
        MOMENT_NS = 100000000,
        NS_PER_S = 1000000000
    };
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += (deadline.tv_nsec + MOMENT_NS) / NS_PER_S;
    deadline.tv_nsec = (deadline.tv_nsec + MOMENT_NS) % NS_PER_S;
    return pthread_timedjoin_np(scribe->thread, NULL, &deadline) != ETIMEDOUT;
}

void scribe_hurry(struct scribe *scribe)
{
    pthread_mutex_lock(&scribe->lock);
    /* A library that waits for a server cannot be interrupted, so its thread is left to it. */
    if (scribe->unnamed && !scribe->is_hurried) {
        struct usp_profile *chunk = usp_profile_create(true);
        usp_chunk_decode((struct usp_bytes){scribe->unnamed, arrlenu(scribe->unnamed)}, chunk);
        arrins(scribe->queue, 0, chunk);
        scribe->has_stray_thread = true;
        pthread_detach(scribe->thread);
        start_thread(scribe);
    }
    scribe->is_hurried = true;
    pthread_mutex_unlock(&scribe->lock);
}

bool scribe_finish(struct scribe *scribe, struct usp_summary *summary)
{
    *summary = scribe->summary;
    if (scribe->has_stray_thread)
        return false;
    usp_namer_destroy(scribe->namer);
    arrfree(scribe->queue);
    free(scribe);
    return true;
}
