/*
 * Statuses follow "OTLP/HTTP Response" in OTLP's specification. Pyroscope's do not: /ingest answers
 * 422, and its OTLP route 500, to a bad profile and to a failure of its back end alike. Only its
 * words tell them apart; they are in its pkg/validation/validate.go and pkg/distributor.
 */
#include "agent/verdict.h"

#include "export/otlp.pb-c.h"

/* The first that an answer holds counts. */
static const struct {
    const char *words;
    enum usp_verdict verdict;
} pyroscope_answers[] = {
    {"push rate limit", USP_VERDICT_OVER_BURST},
    {"exceeds the size limit", USP_VERDICT_TOO_LARGE},
    {"exceeds the samples count limit", USP_VERDICT_TOO_LARGE},
    {"exceeds maximum allowed size", USP_VERDICT_TOO_LARGE},
    {"larger than max", USP_VERDICT_TOO_LARGE}, /* a gRPC message between its own parts */
    {"reached for usage group", USP_VERDICT_FAILED},
    {"active series limit", USP_VERDICT_FAILED},
    {"outside of ingestion window", USP_VERDICT_REFUSED},
    {"invalid_argument: ", USP_VERDICT_REFUSED},
    {"code = InvalidArgument", USP_VERDICT_REFUSED},
};

/* From malloc. NULL unless the body is OTLP's Status, with a message. */
static char *otlp_status_in(const struct usp_http_response *response, enum usp_protocol protocol)
{
    Otlp__Status *status = protocol == USP_PROTOCOL_OTLP
                               ? otlp__status__unpack(NULL, arrlenu(response->body), response->body)
                               : NULL;
    char *message = status && *status->reason ? usp_strdup(status->reason) : NULL;
    otlp__status__free_unpacked(status, NULL);
    return message;
}

static enum usp_verdict verdict_by_status(const struct usp_http_response *response,
                                          enum usp_protocol protocol)
{
    switch (response->status) {
    case 413:
        return USP_VERDICT_TOO_LARGE;
    case 408:
    case 499: /* Pyroscope's, for a request that was cancelled on its way */
        return USP_VERDICT_FAILED;
    case 422:
    case 500: {
        /* A server that answers as OTLP says also means these as OTLP does: for good. */
        USP_AUTO_FREE char *message = otlp_status_in(response, protocol);
        return message ? USP_VERDICT_REFUSED : USP_VERDICT_FAILED;
    }
    case 401:
    case 403:
    case 404:
    case 405:
    case 407:
    case 429:
    case 502:
    case 503:
    case 504:
        return USP_VERDICT_BUSY;
    default:
        /* A redirect is no refusal, but is not followed, as the headers would go along. */
        return response->status < 400 ? USP_VERDICT_BUSY : USP_VERDICT_REFUSED;
    }
}

enum usp_verdict usp_verdict_of(const struct usp_http_response *response,
                                enum usp_protocol protocol)
{
    size_t size = arrlenu(response->body);
    if (!response->status && !response->was_sent)
        return USP_VERDICT_UNREACHABLE;
    /* A web page comes from something else on the way, such as a proxy that wants a login. */
    if (response->status / 100 == 2)
        return response->status == 200 && size && *response->body == '<' ? USP_VERDICT_BUSY
                                                                         : USP_VERDICT_ACCEPTED;
    for (size_t i = 0; size && i < USP_COUNT(pyroscope_answers); i++) {
        const char *words = pyroscope_answers[i].words;
        if (memmem(response->body, size, words, strlen(words)))
            return pyroscope_answers[i].verdict;
    }
    return verdict_by_status(response, protocol);
}

char *usp_reason_in(const struct usp_http_response *response, enum usp_protocol protocol)
{
    long status = response->status;
    if (!status)
        return usp_strdup(response->problem.message);
    /* A server may echo the credentials that it refuses. */
    if (status == 401 || status == 403 || status == 407 || !arrlenu(response->body))
        return usp_format("HTTP %ld", status);
    USP_AUTO_FREE char *message = otlp_status_in(response, protocol);
    const char *text = message ?: (const char *)response->body;
    size_t length = message ? strlen(message) : arrlenu(response->body);
    length -= text[length - 1] == '\n';
    return usp_format("HTTP %ld: %.*s", status, (int)USP_MIN(length, USP_LONGEST_REASON), text);
}
