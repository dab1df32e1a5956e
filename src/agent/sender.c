#include "agent/sender.h"

#include "agent/verdict.h"
#include "base/clock.h"
#include "base/lock.h"
#include "export/otlp.pb-c.h"
#include "os/threads.h"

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

static char *folder_for(const struct usp_endpoint *endpoint, const char *spools, unsigned number)
{
    return usp_format("%s/%s-%08x-%u", spools,
                      endpoint->protocol == USP_PROTOCOL_OTLP ? "otlp" : "pyroscope",
                      endpoint->recipient, number);
}

/* Each agent has a folder of its own, and takes on what others have left for the same recipient. */
bool usp_sender_init(struct usp_sender *sender, const struct usp_endpoint *endpoint,
                     const char *spools, uint64_t most_size, struct usp_error *error)
{
    *sender =
        (struct usp_sender){.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    if (!usp_http_client_init(&sender->client, endpoint, error))
        return false;
    bool is_refused = false;
    for (unsigned number = 1; number <= MOST_AGENTS && !is_refused; number++) {
        USP_AUTO_FREE char *folder = folder_for(endpoint, spools, number);
        if (sender->spool.folder) {
            usp_spool_adopt(&sender->spool, folder);
        } else if (!usp_spool_open(&sender->spool, folder, ".request", most_size, error)) {
            is_refused = errno != EWOULDBLOCK;
            usp_spool_close(&sender->spool);
        }
    }
    if (sender->spool.folder)
        return true;
    struct usp_error cause = *error;
    return usp_fail(error, "%s; --spool names another folder", cause.message);
}

void usp_sender_deinit(struct usp_sender *sender)
{
    if (sender->spool.folder)
        rmdir(sender->spool.folder); /* if it is empty */
    usp_spool_close(&sender->spool);
    usp_http_client_deinit(&sender->client);
}

static void drop(struct usp_sender *sender, struct usp_amount amount, const char *why)
{
    USP_HOLD(&sender->lock);
    usp_add_amount(&sender->dropped, amount);
    usp_say("dropped %" PRIu64 " samples for %s, %" PRIu64 " profiles so far: %s", amount.samples,
            sender->client.shown_url, sender->dropped.profiles, why);
}

void usp_sender_hand(struct usp_sender *sender, const struct usp_batch *batch)
{
    struct usp_amount oldest = {0};
    struct usp_error error;
    if (!usp_spool_put(&sender->spool, (struct usp_bytes){batch->bytes, arrlenu(batch->bytes)},
                       batch->sample_count, &oldest, &error))
        drop(sender, (struct usp_amount){1, batch->sample_count}, error.message);
    if (oldest.profiles)
        drop(sender, oldest, "the spool has reached --max-size");
    USP_HOLD(&sender->lock);
    pthread_cond_signal(&sender->changed);
}

/* The server does not say which profiles of a request it has rejected. */
static void count_accepted(struct usp_sender *sender, const struct usp_http_response *response,
                           uint64_t sample_count)
{
    Otlp__Response *answer =
        sender->client.endpoint->protocol == USP_PROTOCOL_OTLP
            ? otlp__response__unpack(NULL, arrlenu(response->body), response->body)
            : NULL;
    const Otlp__PartialSuccess *partial = answer ? answer->partial_success : NULL;
    if (partial && partial->rejected_profiles > 0) {
        USP_AUTO_FREE char *why =
            usp_format("it has rejected %" PRId64 " of the request's parts: %.*s",
                       partial->rejected_profiles, USP_LONGEST_REASON, partial->reason);
        drop(sender, (struct usp_amount){1, sample_count}, why);
    } else {
        usp_add_amount(&sender->sent, (struct usp_amount){1, sample_count});
        if (partial && *partial->reason)
            usp_say("%s warns: %.*s", sender->client.shown_url, USP_LONGEST_REASON,
                    partial->reason);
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
static void back_off(struct usp_sender *sender, enum usp_verdict verdict, uint64_t retry_after_s)
{
    struct usp_schedule *schedule = &sender->schedule;
    schedule->backoff_ms =
        USP_MIN(USP_MAX(2 * schedule->backoff_ms, FIRST_BACKOFF_MS), LONGEST_BACKOFF_MS);
    schedule->retry_ns = after_ms(jittered(schedule->backoff_ms));
    schedule->new_ns = verdict == USP_VERDICT_UNREACHABLE ? schedule->retry_ns
                       : verdict == USP_VERDICT_FAILED    ? after_ms(SHORT_PAUSE_MS)
                                                          : after_ms(jittered(FIRST_BACKOFF_MS));
    if (retry_after_s)
        schedule->any_ns = schedule->retry_ns =
            usp_now_ns() + USP_MIN(retry_after_s, LONGEST_RETRY_AFTER_S) * USP_NS_PER_S;
    if (sender->is_last_try) {
        schedule->last_try_count += verdict == USP_VERDICT_UNREACHABLE ? MOST_LAST_TRIES : 1;
        schedule->any_ns = USP_MAX(schedule->any_ns, after_ms(LAST_TRY_PAUSE_MS));
    }
}

/* Keeps the borrowed request for later. Says why, unless the last failure had the same status. */
static void postpone(struct usp_sender *sender, enum usp_verdict verdict,
                     const struct usp_http_response *response)
{
    if (!sender->has_complained || sender->status_complained_of != response->status) {
        USP_AUTO_FREE char *reason = usp_reason_in(response, sender->client.endpoint->protocol);
        usp_say("cannot send to %s, so profiles wait in %s: %s", sender->client.shown_url,
                sender->spool.folder, reason);
    }
    sender->has_complained = true;
    sender->status_complained_of = response->status;
    back_off(sender, verdict, response->retry_after_s);
    usp_spool_return(&sender->spool,
                     verdict == USP_VERDICT_UNREACHABLE ? USP_LOAN_UNTRIED : USP_LOAN_FAILED);
}

static void discard(struct usp_sender *sender, const struct usp_loan *loan, const char *why)
{
    drop(sender, (struct usp_amount){1, loan->batch.sample_count}, why);
    usp_spool_return(&sender->spool, USP_LOAN_DONE);
}

static void split(struct usp_sender *sender, const struct usp_loan *loan,
                  const struct usp_http_request *request)
{
    struct usp_batch halves[2];
    if (!usp_batch_halve(request, sender->client.endpoint->protocol, loan->batch.sample_count,
                         halves))
        return discard(sender, loan, "its file in the spool is damaged");
    struct usp_amount oldest = {0};
    struct usp_http_response failure = {0};
    if (!usp_spool_replace(&sender->spool, halves, &oldest, &failure.problem))
        postpone(sender, USP_VERDICT_FAILED, &failure);
    if (oldest.profiles)
        drop(sender, oldest, "the spool has reached --max-size");
    arrfree(halves[0].bytes);
    arrfree(halves[1].bytes);
}

static void settle_accepted(struct usp_sender *sender, const struct usp_loan *loan,
                            const struct usp_http_response *response)
{
    struct usp_schedule *schedule = &sender->schedule;
    count_accepted(sender, response, loan->batch.sample_count);
    usp_spool_return(&sender->spool, USP_LOAN_DONE);
    unsigned failure_count;
    bool is_empty = !usp_spool_peek(&sender->spool, &failure_count);
    if (is_empty && sender->has_complained)
        usp_say("sending to %s again", sender->client.shown_url);
    sender->has_complained &= !is_empty;
    schedule->last_try_count = 0;
    if (is_empty || loan->failure_count)
        *schedule = (struct usp_schedule){.any_ns = schedule->any_ns};
}

/* A bare 429, a timeout or a hang-up may be for the request's size too, if it happens again. */
static bool may_be_too_large(const struct usp_sender *sender, const struct usp_loan *loan,
                             const struct usp_http_response *response, enum usp_verdict verdict,
                             size_t size)
{
    bool is_vague = verdict == USP_VERDICT_BUSY && (response->status == 429 || !response->status);
    return (verdict == USP_VERDICT_OVER_BURST || (is_vague && loan->failure_count > 1)) &&
           !response->retry_after_s && usp_size_limit_suspects(&sender->size_limit, size);
}

static void deliver(struct usp_sender *sender, const struct usp_loan *loan,
                    const struct usp_http_request *request, const struct usp_extent *extent)
{
    enum usp_protocol protocol = sender->client.endpoint->protocol;
    struct usp_http_response response;
    usp_http_post(&sender->client, request, &response);
    sender->schedule.any_ns = usp_now_ns() + extent->size * USP_NS_PER_S / BYTES_PER_S;
    enum usp_verdict verdict = usp_verdict_of(&response, protocol);
    USP_AUTO_FREE char *reason = usp_reason_in(&response, protocol);
    bool is_old = extent->start_ns < usp_clock_ns(CLOCK_REALTIME) - OLDEST_S * USP_NS_PER_S;
    if (verdict == USP_VERDICT_ACCEPTED) {
        usp_size_limit_note_accepted(&sender->size_limit, extent->size);
        settle_accepted(sender, loan, &response);
    } else if (extent->sample_count > 1 &&
               (verdict == USP_VERDICT_TOO_LARGE ||
                may_be_too_large(sender, loan, &response, verdict, extent->size))) {
        usp_size_limit_note_refused(&sender->size_limit, extent->size,
                                    verdict == USP_VERDICT_TOO_LARGE);
        split(sender, loan, request);
    } else if (verdict == USP_VERDICT_REFUSED || verdict == USP_VERDICT_TOO_LARGE) {
        discard(sender, loan, reason);
    } else if (is_old && (verdict == USP_VERDICT_FAILED || verdict == USP_VERDICT_OVER_BURST)) {
        USP_AUTO_FREE char *why = usp_format("it is over an hour old, and still fails: %s", reason);
        discard(sender, loan, why);
    } else {
        postpone(sender, verdict, &response);
    }
    arrfree(response.body);
}

static void send_next(struct usp_sender *sender)
{
    struct usp_loan loan;
    struct usp_http_request request;
    struct usp_extent extent;
    if (!usp_spool_borrow(&sender->spool, &loan))
        return;
    if (loan.cause && loan.cause != ENOENT) { /* as when descriptors have run out */
        struct usp_http_response failure = {0};
        usp_fail(&failure.problem, "cannot read one of them: %s", strerror(loan.cause));
        postpone(sender, USP_VERDICT_FAILED, &failure);
    } else if (!usp_batch_open(loan.batch.bytes, sender->client.endpoint->protocol, &request,
                               &extent)) {
        discard(sender, &loan, "its file in the spool is damaged or gone");
    } else if (usp_size_limit_is_exceeded(&sender->size_limit, &extent) &&
               extent.sample_count > 1) {
        split(sender, &loan, &request);
    } else {
        deliver(sender, &loan, &request, &extent);
    }
    arrfree(loan.batch.bytes);
}

/* Returns false when it is time to end. A stop cuts a backoff short. */
static bool await_turn(struct usp_sender *sender)
{
    const struct usp_schedule *schedule = &sender->schedule;
    USP_HOLD(&sender->lock);
    for (;;) {
        unsigned failure_count;
        bool is_empty = !usp_spool_peek(&sender->spool, &failure_count);
        uint64_t due_ns = schedule->any_ns;
        sender->is_last_try = sender->is_stopping;
        if (!sender->is_stopping)
            due_ns = USP_MAX(due_ns, failure_count ? schedule->retry_ns : schedule->new_ns);
        else if (is_empty || schedule->last_try_count >= MOST_LAST_TRIES ||
                 USP_MAX(usp_now_ns(), due_ns) > sender->client.give_up_ns)
            return false;
        if (is_empty)
            pthread_cond_wait(&sender->changed, &sender->lock);
        else if (usp_now_ns() < due_ns)
            usp_wait_until(&sender->changed, &sender->lock, due_ns);
        else
            return true;
    }
}

static void *work(void *sender)
{
    while (await_turn(sender))
        send_next(sender);
    return NULL;
}

void usp_sender_start(struct usp_sender *sender)
{
    usp_start_thread(&sender->thread, work, sender);
}

void usp_sender_stop_by(struct usp_sender *sender, uint64_t deadline_ns)
{
    USP_HOLD(&sender->lock);
    sender->client.give_up_ns = deadline_ns;
    sender->is_stopping = true;
    pthread_cond_signal(&sender->changed);
}

void usp_sender_finish(struct usp_sender *sender)
{
    pthread_join(sender->thread, NULL);
    struct usp_amount left = usp_spool_amount(&sender->spool);
    usp_say("%s: sent %" PRIu64 " profiles (%" PRIu64 " samples), dropped %" PRIu64 " (%" PRIu64
            "), spooled %" PRIu64 " (%" PRIu64 ")%s%s",
            sender->client.shown_url, sender->sent.profiles, sender->sent.samples,
            sender->dropped.profiles, sender->dropped.samples, left.profiles, left.samples,
            left.profiles ? " for the next run, in " : "",
            left.profiles ? sender->spool.folder : "");
}
