/* What a server's answer means for the request that it was given. */
#pragma once

#include "agent/http.h"

enum usp_verdict {
    USP_VERDICT_ACCEPTED,
    USP_VERDICT_REFUSED,    /* for what it holds, so it would be refused again */
    USP_VERDICT_TOO_LARGE,  /* its halves may be accepted */
    USP_VERDICT_OVER_BURST, /* Pyroscope is out of its rate for now, or never takes so much at once
                             */
    USP_VERDICT_FAILED,     /* behind the server, or for this profile alone; it may pass later */
    USP_VERDICT_BUSY, /* the server takes nothing now, or not with these credentials or at this URL
                       */
    USP_VERDICT_UNREACHABLE, /* the request was not even sent */
};

enum {
    USP_LONGEST_REASON = 400
};

enum usp_verdict usp_verdict_of(const struct usp_http_response *response,
                                enum usp_protocol protocol);
/* The status and the server's own words, from malloc. */
char *usp_reason_in(const struct usp_http_response *response, enum usp_protocol protocol);
