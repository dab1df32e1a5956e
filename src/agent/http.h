/* Posts to one endpoint, and keeps the connection. */
#pragma once

#include "agent/endpoint.h"

#include <stdatomic.h>

struct usp_http_client {
    const struct usp_endpoint *endpoint;
    char *shown_url;             /* without what may be a secret */
    _Atomic uint64_t give_up_ns; /* a request ends then; 0 for never */
    void *handle;
};

struct usp_http_request {
    const char *query; /* may be empty */
    const char *content_type;
    bool is_gzipped;
    struct usp_bytes body;
};

struct usp_http_response {
    long status; /* 0 if there was no answer, and `problem` says why */
    struct usp_error problem;
    bool was_sent; /* at least in part */
    uint64_t retry_after_s;
    uint8_t *body; /* stb_ds array, the caller's to free; a long one is cut */
};

/* It must not move. Deinitialise it even on failure. */
bool usp_http_client_init(struct usp_http_client *client, const struct usp_endpoint *endpoint,
                          struct usp_error *error);
void usp_http_client_deinit(struct usp_http_client *client);

void usp_http_post(struct usp_http_client *client, const struct usp_http_request *request,
                   struct usp_http_response *response);
