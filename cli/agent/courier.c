#include "courier.h"

#include "threading.h"
#include "verdict.h"

#include "base/clock.h"
#include "base/lock.h"
#include "export/otlp.pb-c.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    FIRST_BACKOFF_MS = 1000,
    LONGEST_BACKOFF_MS = 16000,
    LONGEST_RETRY_AFTER_S = 3600,
    SHORT_PAUSE_MS = 100,
    LAST_TRY_PAUSE_MS = 250,
    MOST_LAST_TRIES = 5,
    /* Pyroscope's defaults. A Collector in between would hide its refusals. */
    BYTES_PER_S = 4 << 20,
    OLDEST_S = 3600,
    MOST_AGENTS = 64, /* for one endpoint */
};

static char *folder_for(const struct endpoint *endpoint, const char *spools, unsigned number)
{
    return usp_format("%s/%s-%08x-%u", spools, endpoint->protocol == OTLP ? "otlp" : "pyroscope",
                      endpoint->recipient, number);
}

/* Each agent has a folder of its own, and takes on what others have left for the same recipient. */
bool courier_init(struct courier *courier, const struct endpoint *endpoint, const char *spools,
                  uint64_t most_size, struct usp_error *error)
{
    *courier =
        (struct courier){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if (!http_client_init(&courier->client, endpoint, error))
        return false;
    bool is_refused = false;
    for (unsigned number = 1; number <= MOST_AGENTS && !is_refused; number++) {
        USP_AUTO_FREE char *folder = folder_for(endpoint, spools, number);
        if (courier->spool.folder) {
            spool_adopt(&courier->spool, folder);
        } else if (!spool_open(&courier->spool, folder, ".request", most_size, error)) {
            is_refused = errno != EWOULDBLOCK;
            spool_close(&courier->spool);
        }
    }
    if (courier->spool.folder)
        return true;
    struct usp_error cause = *error;
    return usp_fail(error, "%s; --spool names another folder", cause.message);
}

void courier_deinit(struct courier *courier)
{
    if (courier->spool.folder)
        rmdir(courier->spool.folder); /* if it is empty */
    spool_close(&courier->spool);
    http_client_deinit(&courier->client);
}

static void drop(struct courier *courier, struct amount amount, const char *why)
{
    USP_HOLD(&courier->lock);
    add_amount(&courier->dropped, amount);
    say("dropped %" PRIu64 " samples for %s, %" PRIu64 " profiles so far: %s", amount.samples,
        courier->client.shown_url, courier->dropped.profiles, why);
}

void courier_hand(struct courier *courier, const struct parcel *parcel)
{
    struct amount oldest = {0};
    struct usp_error error;
    if (!spool_put(&courier->spool, (struct usp_bytes){parcel->bytes, arrlenu(parcel->bytes)},
                   parcel->sample_count, &oldest, &error))
        drop(courier, (struct amount){1, parcel->sample_count}, error.message);
    if (oldest.profiles)
        drop(courier, oldest, "the spool has reached --max-size");
    USP_HOLD(&courier->lock);
    pthread_cond_signal(&courier->changed);
}

/* The server does not say which profiles of a request it has rejected. */
static void count_accepted(struct courier *courier, const struct http_response *response,
                           uint64_t sample_count)
{
    Otlp__Response *answer =
        courier->client.endpoint->protocol == OTLP
            ? otlp__response__unpack(NULL, arrlenu(response->body), response->body)
            : NULL;
    const Otlp__PartialSuccess *partial = answer ? answer->partial_success : NULL;
    if (partial && partial->rejected_profiles > 0) {
        USP_AUTO_FREE char *why =
            usp_format("it has rejected %" PRId64 " of the request's parts: %.*s",
                       partial->rejected_profiles, LONGEST_REASON, partial->reason);
        drop(courier, (struct amount){1, sample_count}, why);
    } else {
        add_amount(&courier->sent, (struct amount){1, sample_count});
        if (partial && *partial->reason)
            say("%s warns: %.*s", courier->client.shown_url, LONGEST_REASON, partial->reason);
    }
    otlp__response__free_unpacked(answer, NULL);
}

static uint64_t after_ms(unsigned milliseconds)
{
    return usp_now_ns() + (uint64_t)milliseconds * USP_NS_PER_MS;
}

/* Less up to half, so that a fleet does not come back all at once. */
static unsigned jittered(unsigned milliseconds)
{
    return milliseconds - arc4random_uniform(milliseconds / 2 + 1);
}

/* The backoff is for requests that have failed. It holds up new ones only if none can be sent. */
static void back_off(struct courier *courier, enum verdict verdict, uint64_t retry_after_s)
{
    struct schedule *schedule = &courier->schedule;
    schedule->backoff_ms =
        USP_MIN(USP_MAX(2 * schedule->backoff_ms, FIRST_BACKOFF_MS), LONGEST_BACKOFF_MS);
    schedule->retry_ns = after_ms(jittered(schedule->backoff_ms));
    schedule->new_ns = verdict == UNREACHABLE ? schedule->retry_ns
                       : verdict == FAILED    ? after_ms(SHORT_PAUSE_MS)
                                              : after_ms(jittered(FIRST_BACKOFF_MS));
    if (retry_after_s)
        schedule->any_ns = schedule->retry_ns =
            usp_now_ns() + USP_MIN(retry_after_s, LONGEST_RETRY_AFTER_S) * USP_NS_PER_S;
    if (courier->is_last_try) {
        schedule->last_try_count += verdict == UNREACHABLE ? MOST_LAST_TRIES : 1;
        schedule->any_ns = USP_MAX(schedule->any_ns, after_ms(LAST_TRY_PAUSE_MS));
    }
}

/* Keeps the borrowed request for later. Says why, unless the last failure had the same status. */
static void postpone(struct courier *courier, enum verdict verdict,
                     const struct http_response *response)
{
    if (!courier->has_complained || courier->status_complained_of != response->status) {
        USP_AUTO_FREE char *reason = reason_in(response, courier->client.endpoint->protocol);
        say("cannot send to %s, so profiles wait in %s: %s", courier->client.shown_url,
            courier->spool.folder, reason);
    }
    courier->has_complained = true;
    courier->status_complained_of = response->status;
    back_off(courier, verdict, response->retry_after_s);
    spool_return(&courier->spool, verdict == UNREACHABLE ? LOAN_UNTRIED : LOAN_FAILED);
}

static void discard(struct courier *courier, const struct loan *loan, const char *why)
{
    drop(courier, (struct amount){1, loan->parcel.sample_count}, why);
    spool_return(&courier->spool, LOAN_DONE);
}

static void split(struct courier *courier, const struct loan *loan,
                  const struct http_request *request)
{
    struct parcel halves[2];
    if (!parcel_halve(request, courier->client.endpoint->protocol, loan->parcel.sample_count,
                      halves))
        return discard(courier, loan, "its file in the spool is damaged");
    struct amount oldest = {0};
    struct http_response failure = {0};
    if (!spool_replace(&courier->spool, halves, &oldest, &failure.problem))
        postpone(courier, FAILED, &failure);
    if (oldest.profiles)
        drop(courier, oldest, "the spool has reached --max-size");
    arrfree(halves[0].bytes);
    arrfree(halves[1].bytes);
}

static void settle_accepted(struct courier *courier, const struct loan *loan,
                            const struct http_response *response)
{
    struct schedule *schedule = &courier->schedule;
    count_accepted(courier, response, loan->parcel.sample_count);
    spool_return(&courier->spool, LOAN_DONE);
    unsigned failure_count;
    bool is_empty = !spool_peek(&courier->spool, &failure_count);
    if (is_empty && courier->has_complained)
        say("sending to %s again", courier->client.shown_url);
    courier->has_complained &= !is_empty;
    schedule->last_try_count = 0;
    if (is_empty || loan->failure_count)
        *schedule = (struct schedule){.any_ns = schedule->any_ns};
}

/* A bare 429, a timeout or a hang-up may be for the request's size too, if it happens again. */
static bool may_be_too_large(const struct courier *courier, const struct loan *loan,
                             const struct http_response *response, enum verdict verdict,
                             size_t size)
{
    bool is_vague = verdict == BUSY && (response->status == 429 || !response->status);
    return (verdict == OVER_BURST || (is_vague && loan->failure_count > 1)) &&
           !response->retry_after_s && size_limit_suspects(&courier->size_limit, size);
}

static void deliver(struct courier *courier, const struct loan *loan,
                    const struct http_request *request, const struct usp_extent *extent)
{
    enum protocol protocol = courier->client.endpoint->protocol;
    struct http_response response;
    http_post(&courier->client, request, &response);
    courier->schedule.any_ns = usp_now_ns() + extent->size * USP_NS_PER_S / BYTES_PER_S;
    enum verdict verdict = verdict_of(&response, protocol);
    USP_AUTO_FREE char *reason = reason_in(&response, protocol);
    bool is_old = extent->start_ns < usp_clock_ns(CLOCK_REALTIME) - OLDEST_S * USP_NS_PER_S;
    if (verdict == ACCEPTED) {
        size_limit_note_accepted(&courier->size_limit, extent->size);
        settle_accepted(courier, loan, &response);
    } else if (extent->sample_count > 1 &&
               (verdict == TOO_LARGE ||
                may_be_too_large(courier, loan, &response, verdict, extent->size))) {
        size_limit_note_refused(&courier->size_limit, extent->size, verdict == TOO_LARGE);
        split(courier, loan, request);
    } else if (verdict == REFUSED || verdict == TOO_LARGE) {
        discard(courier, loan, reason);
    } else if (is_old && (verdict == FAILED || verdict == OVER_BURST)) {
        USP_AUTO_FREE char *why = usp_format("it is over an hour old, and still fails: %s", reason);
        discard(courier, loan, why);
    } else {
        postpone(courier, verdict, &response);
    }
    arrfree(response.body);
}

static void send_next(struct courier *courier)
{
    struct loan loan;
    struct http_request request;
    struct usp_extent extent;
    if (!spool_borrow(&courier->spool, &loan))
        return;
    if (loan.cause && loan.cause != ENOENT) { /* as when descriptors have run out */
        struct http_response failure = {0};
        usp_fail(&failure.problem, "cannot read one of them: %s", strerror(loan.cause));
        postpone(courier, FAILED, &failure);
    } else if (!parcel_open(loan.parcel.bytes, courier->client.endpoint->protocol, &request,
                            &extent)) {
        discard(courier, &loan, "its file in the spool is damaged or gone");
    } else if (size_limit_is_exceeded(&courier->size_limit, &extent) && extent.sample_count > 1) {
        split(courier, &loan, &request);
    } else {
        deliver(courier, &loan, &request, &extent);
    }
    arrfree(loan.parcel.bytes);
}

/* Returns false when it is time to end. A stop cuts a backoff short. */
static bool await_turn(struct courier *courier)
{
    const struct schedule *schedule = &courier->schedule;
    USP_HOLD(&courier->lock);
    for (;;) {
        unsigned failure_count;
        bool is_empty = !spool_peek(&courier->spool, &failure_count);
        uint64_t due_ns = schedule->any_ns;
        courier->is_last_try = courier->is_stopping;
        if (!courier->is_stopping)
            due_ns = USP_MAX(due_ns, failure_count ? schedule->retry_ns : schedule->new_ns);
        else if (is_empty || schedule->last_try_count >= MOST_LAST_TRIES ||
                 USP_MAX(usp_now_ns(), due_ns) > courier->client.give_up_ns)
            return false;
        if (is_empty)
            pthread_cond_wait(&courier->changed, &courier->lock);
        else if (usp_now_ns() < due_ns)
            wait_until(&courier->changed, &courier->lock, due_ns);
        else
            return true;
    }
}

static void *work(void *courier)
{
    while (await_turn(courier))
        send_next(courier);
    return NULL;
}

void courier_start(struct courier *courier)
{
    start_thread(&courier->thread, work, courier);
}

void courier_stop_by(struct courier *courier, uint64_t deadline_ns)
{
    USP_HOLD(&courier->lock);
    courier->client.give_up_ns = deadline_ns;
    courier->is_stopping = true;
    pthread_cond_signal(&courier->changed);
}

void courier_finish(struct courier *courier)
{
    pthread_join(courier->thread, NULL);
    struct amount left = spool_amount(&courier->spool);
    say("%s: sent %" PRIu64 " profiles (%" PRIu64 " samples), dropped %" PRIu64 " (%" PRIu64
        "), spooled %" PRIu64 " (%" PRIu64 ")%s%s",
        courier->client.shown_url, courier->sent.profiles, courier->sent.samples,
        courier->dropped.profiles, courier->dropped.samples, left.profiles, left.samples,
        left.profiles ? " for the next run, in " : "", left.profiles ? courier->spool.folder : "");
}
