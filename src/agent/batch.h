/* What is spooled for an endpoint: the query of a request on one line, and then its body. */
#pragma once

#include "agent/http.h"
#include "agent/spool.h"
#include "export/split.h"

struct usp_agent_identity {
    char *service;        /* NULL to name each after its cgroup */
    struct usp_tag *tags; /* stb_ds array; the first of a key counts */
};

/*
 * The requests for one interval's profile, as an stb_ds array. Each has one series: Pyroscope
 * stores those of a request one by one, so to send several again would count some twice.
 */
struct usp_batch *usp_batches_of(struct usp_profile *profile,
                                 const struct usp_agent_identity *identity,
                                 const struct usp_endpoint *endpoint);
/* The request points into the bytes, which it changes. False if they are damaged. */
bool usp_batch_open(uint8_t *bytes, enum usp_protocol protocol, struct usp_http_request *request,
                    struct usp_extent *extent);
/* For a request of two stacks or more. The halves share its samples by their weights. */
bool usp_batch_halve(const struct usp_http_request *request, enum usp_protocol protocol,
                     uint64_t sample_count, struct usp_batch halves[2]);
