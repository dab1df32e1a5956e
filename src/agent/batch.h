/*
 * Encodes a profile as batches for an endpoint. A batch is one HTTP request in the form in which it
 * is spooled: the URL's query on one line, and then the body.
 */
#pragma once

#include "agent/http.h"
#include "agent/spool.h"
#include "export/split.h"

struct usp_agent_identity {
    char *service;        /* NULL to name each service after its cgroup */
    struct usp_tag *tags; /* stb_ds array; the first tag with a key wins */
};

/*
 * Returns the batches for one interval's profile, as an stb_ds array. Unless the endpoint keeps
 * threads apart, each batch holds one series. Pyroscope stores a request's series one by one, so
 * retrying a request with several would count some twice.
 */
struct usp_batch *usp_batches_of(struct usp_profile *profile,
                                 const struct usp_agent_identity *identity,
                                 const struct usp_endpoint *endpoint);
/* Parses a batch in place, so `request` points into `bytes`. Returns false if it is damaged. */
bool usp_batch_open(uint8_t *bytes, enum usp_protocol protocol, struct usp_http_request *request,
                    struct usp_extent *extent);
/* Splits a request with at least two stacks. `sample_count` is divided by the halves' weights. */
bool usp_batch_halve(const struct usp_http_request *request, enum usp_protocol protocol,
                     uint64_t sample_count, struct usp_batch halves[2]);
