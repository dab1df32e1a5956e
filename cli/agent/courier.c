/* Retries follow "OTLP/HTTP Response" in OTLP's specification, for Pyroscope too. */
#include "courier.h"

#include "threading.h"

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
    LONGEST_REASON = 200,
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

static bool doubts_credentials(long status)
{
    return status == 401 || status == 403;
}

/* From malloc. A server may echo the credentials that it refuses. */
static char *reason_in(const struct http_response *response, enum protocol protocol)
{
    size_t size = doubts_credentials(response->status) ? 0 : arrlenu(response->body);
    Otlp__Status *status =
        protocol == OTLP ? otlp__status__unpack(NULL, size, response->body) : NULL;
    const char *text = status ? status->reason : size ? (const char *)response->body : "";
    int length = (int)USP_MIN(status ? strlen(text) : size, LONGEST_REASON);
    char *reason = response->status ? usp_format("HTTP %ld%s%.*s", response->status,
                                                 length ? ": " : "", length, text)
                                    : usp_strdup(response->problem.message);
    otlp__status__free_unpacked(status, NULL);
    return reason;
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

/* A redirect is no refusal, but is not followed, as the headers would go along. */
static bool may_pass(long status)
{
    return status < 200 || status / 100 == 3 || status == 429 || status == 502 || status == 503 ||
           status == 504;
}

struct setback {
    char *reason; /* from malloc; NULL while all is well */
    unsigned backoff_ms;
    uint64_t asked_until_ns; /* by Retry-After */
};

static void suffer(struct courier *courier, const struct http_response *response,
                   struct setback *setback)
{
    char *reason = reason_in(response, courier->client.endpoint->protocol);
    if (!setback->reason)
        say("cannot send to %s, so profiles wait in %s: %s", courier->client.shown_url,
            courier->spool.folder, reason);
    free(setback->reason);
    setback->reason = reason;
    setback->backoff_ms =
        USP_MIN(USP_MAX(2 * setback->backoff_ms, FIRST_BACKOFF_MS), LONGEST_BACKOFF_MS);
    uint64_t asked_s = USP_MIN(response->retry_after_s, LONGEST_RETRY_AFTER_S);
    setback->asked_until_ns = asked_s ? usp_now_ns() + asked_s * USP_NS_PER_S : 0;
}

/* Returns whether it is done with the request. */
static bool deliver(struct courier *courier, const struct http_request *request,
                    uint64_t sample_count, struct setback *setback)
{
    struct http_response response;
    http_post(&courier->client, request, &response);
    /* A web page comes from something else on the way, such as a proxy that wants a login. */
    bool is_page = response.status == 200 && arrlenu(response.body) && *response.body == '<';
    bool is_done = !may_pass(response.status) && !is_page;
    if (!is_done) {
        suffer(courier, &response, setback);
    } else if (response.status / 100 == 2) {
        if (setback->reason)
            say("sending to %s again", courier->client.shown_url);
        count_accepted(courier, &response, sample_count);
    } else {
        USP_AUTO_FREE char *reason = reason_in(&response, courier->client.endpoint->protocol);
        drop(courier, (struct amount){1, sample_count}, reason);
    }
    if (doubts_credentials(response.status)) { /* the rest would fare no better at once */
        suffer(courier, &response, setback);
    } else if (is_done) {
        free(setback->reason);
        *setback = (struct setback){0};
    }
    arrfree(response.body);
    return is_done;
}

static void send_oldest(struct courier *courier, struct setback *setback)
{
    uint8_t *bytes;
    uint64_t sample_count;
    struct http_request request;
    if (!spool_borrow(&courier->spool, &bytes, &sample_count))
        return;
    bool is_sound = parcel_open(bytes, courier->client.endpoint->protocol, &request);
    if (!is_sound)
        drop(courier, (struct amount){1, sample_count}, "its file in the spool is damaged or gone");
    spool_return(&courier->spool, !is_sound || deliver(courier, &request, sample_count, setback));
    arrfree(bytes);
}

/* Returns false when it is time to end. A stop cuts a backoff short, but not what the server asked
 * for. */
static bool await_turn(struct courier *courier, const struct setback *setback, bool *is_last_try)
{
    USP_HOLD(&courier->lock);
    unsigned half_ms = setback->backoff_ms / 2;
    uint64_t due_ns =
        setback->asked_until_ns
            ?: usp_now_ns() + (uint64_t)(half_ms + arc4random_uniform(half_ms + 1)) * USP_NS_PER_MS;
    while (!courier->is_stopping && usp_now_ns() < due_ns)
        wait_until(&courier->changed, &courier->lock, due_ns);
    while (!courier->is_stopping && !spool_amount(&courier->spool).profiles)
        pthread_cond_wait(&courier->changed, &courier->lock);
    if (!courier->is_stopping)
        return true;
    bool has_failed_last_try = *is_last_try && setback->reason && !setback->asked_until_ns;
    *is_last_try = true;
    if (has_failed_last_try ||
        USP_MAX(usp_now_ns(), setback->asked_until_ns) > courier->client.give_up_ns)
        return false;
    while (usp_now_ns() < setback->asked_until_ns)
        wait_until(&courier->changed, &courier->lock, setback->asked_until_ns);
    return spool_amount(&courier->spool).profiles;
}

static void *work(void *courier)
{
    struct setback setback = {0};
    bool is_last_try = false;
    while (await_turn(courier, &setback, &is_last_try))
        send_oldest(courier, &setback);
    free(setback.reason);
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
