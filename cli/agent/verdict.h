/* What a server's answer means for the request that it was given. */
#pragma once

#include "http.h"

enum verdict {
    ACCEPTED,
    REFUSED,     /* for what it holds, so it would be refused again */
    TOO_LARGE,   /* its halves may be accepted */
    OVER_BURST,  /* Pyroscope is out of its rate for now, or never takes so much at once */
    FAILED,      /* behind the server, or for this profile alone; it may pass later */
    BUSY,        /* the server takes nothing now, or not with these credentials or at this URL */
    UNREACHABLE, /* the request was not even sent */
};

enum {
    LONGEST_REASON = 400
};

enum verdict verdict_of(const struct http_response *response, enum protocol protocol);
/* The status and the server's own words, from malloc. */
char *reason_in(const struct http_response *response, enum protocol protocol);
