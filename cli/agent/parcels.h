/* What is spooled for an endpoint: the query of a request on one line, and then its body. */
#pragma once

#include "http.h"

struct parcel {
    uint8_t *bytes; /* stb_ds array */
    uint64_t sample_count;
};

struct identity {
    char *service;        /* NULL to name each after its cgroup */
    struct usp_tag *tags; /* stb_ds array; the first of a key counts */
};

/* The requests for one interval's profile, as an stb_ds array. */
struct parcel *parcels_of(struct usp_profile *profile, const struct identity *identity,
                          const struct endpoint *endpoint);
/* The request points into the bytes, which it changes. False if they are damaged. */
bool parcel_open(uint8_t *bytes, enum protocol protocol, struct http_request *request);
