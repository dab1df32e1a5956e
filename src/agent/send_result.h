/* Classifies a server's response, so that the sender can retry, split or drop the request. */
#pragma once

#include "agent/http.h"

enum usp_send_result {
    USP_SEND_ACCEPTED,
    USP_SEND_REFUSED,   /* the content is bad, so a retry would be refused too */
    USP_SEND_TOO_LARGE, /* its halves may be accepted */
    /* Pyroscope's rate limit: either used up for now, or the request exceeds the burst size. */
    USP_SEND_OVER_BURST,
    /* The server's back end failed, or only this profile did. A retry may succeed. */
    USP_SEND_FAILED,
    /* The server takes nothing for now, or nothing with these credentials or at this URL. */
    USP_SEND_BUSY,
    USP_SEND_UNREACHABLE, /* the request was not even sent */
};

enum {
    USP_LONGEST_REASON = 400
};

enum usp_send_result usp_classify_response(const struct usp_http_response *response,
                                           enum usp_protocol protocol);
/* Returns the HTTP status and the server's message, from malloc. */
char *usp_response_reason(const struct usp_http_response *response, enum usp_protocol protocol);
