/* Posts to one endpoint, and keeps the connection. */
#pragma once

#include "endpoint.h"

#include <stdatomic.h>

struct http_client {
    const struct endpoint *endpoint;
    char *shown_url;             /* without what may be a secret */
    _Atomic uint64_t give_up_ns; /* a request ends then; 0 for never */
    void *handle;
};

struct http_request {
    const char *query; /* may be empty */
    const char *content_type;
    bool is_gzipped;
    struct usp_bytes body;
};

struct http_response {
    long status; /* 0 if there was no answer, and `problem` says why */
    struct usp_error problem;
    bool was_sent; /* at least in part */
    uint64_t retry_after_s;
    uint8_t *body; /* stb_ds array, the caller's to free; a long one is cut */
};

/* It must not move. Deinitialise it even on failure. */
bool http_client_init(struct http_client *client, const struct endpoint *endpoint,
                      struct usp_error *error);
void http_client_deinit(struct http_client *client);

void http_post(struct http_client *client, const struct http_request *request,
               struct http_response *response);
