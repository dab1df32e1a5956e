#include "scribe.h"

#include "cli.h"
#include "profile/chunk.h"
#include "profile/recording.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

struct scribe {
    const struct usp_export *report;
    FILE *out;
    struct usp_namer *namer;
    struct usp_profile *whole;
    struct usp_summary summary;
    atomic_int error_number;

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t submitted;
    struct usp_profile **queue; /* NULL in it marks the end */
};

static void note_write_error(struct scribe *scribe)
{
    if (ferror(scribe->out) && !scribe->error_number)
        scribe->error_number = errno ? errno : EIO;
}

static void store(struct scribe *scribe, struct usp_profile *chunk)
{
    usp_namer_name(scribe->namer, chunk, NULL);
    usp_summary_add(&scribe->summary, chunk);
    if (scribe->report) {
        /* By way of its bytes, so that the report is the very one that a recording would give. */
        uint8_t *bytes = usp_chunk_encode(chunk);
        usp_chunk_decode((struct usp_bytes){bytes, arrlenu(bytes)}, scribe->whole);
        arrfree(bytes);
    } else if (!scribe->error_number) {
        usp_recording_append(chunk, scribe->out);
        note_write_error(scribe);
    }
    usp_profile_destroy(chunk);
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
    if (!scribe->report)
        usp_recording_begin(scribe->out);
    note_write_error(scribe);
    for (struct usp_profile *chunk; (chunk = next_chunk(scribe));)
        store(scribe, chunk);
    if (scribe->report)
        scribe->report->write(scribe->whole, scribe->out);
    else
        usp_recording_end(scribe->out);
    fflush(scribe->out);
    note_write_error(scribe);
    return NULL;
}

struct scribe *scribe_start(const struct usp_export *report, enum usp_naming naming, FILE *out)
{
    struct scribe *scribe = USP_NEW(struct scribe);
    *scribe = (struct scribe){
        .report = report,
        .out = out,
        .namer = usp_namer_create(naming, usp_kernel_symbols_create("/proc/kallsyms", NULL, 0)),
        .whole = report ? usp_profile_create(report->needs_samples) : NULL,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .submitted = PTHREAD_COND_INITIALIZER,
    };
    int cause = pthread_create(&scribe->thread, NULL, work, scribe);
    if (cause)
        exit(fail("cannot start a thread: %s", strerror(cause)));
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

int scribe_finish(struct scribe *scribe, struct usp_summary *summary)
{
    enum {
        PATIENCE_S = 1
    };
    scribe_submit(scribe, NULL);
    for (;;) {
        struct timespec deadline;
        clock_gettime(CLOCK_REALTIME, &deadline);
        deadline.tv_sec += PATIENCE_S;
        show_progress("naming the last samples");
        if (pthread_timedjoin_np(scribe->thread, NULL, &deadline) != ETIMEDOUT)
            break;
    }
    int error_number = scribe->error_number;
    *summary = scribe->summary;
    usp_namer_destroy(scribe->namer);
    usp_profile_destroy(scribe->whole);
    arrfree(scribe->queue);
    free(scribe);
    return error_number;
}
