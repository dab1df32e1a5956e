/* What is spooled for an endpoint: the query of a request on one line, and then its body. */
#pragma once

#include "http.h"
#include "spool.h"

#include "export/split.h"

struct identity {
    char *service;        /* NULL to name each after its cgroup */
    struct usp_tag *tags; /* stb_ds array; the first of a key counts */
};

/*
 * The requests for one interval's profile, as an stb_ds array. Each has one series: Pyroscope
 * stores those of a request one by one, so to send several again would count some twice.
 */
struct parcel *parcels_of(struct usp_profile *profile, const struct identity *identity,
                          const struct endpoint *endpoint);
/* The request points into the bytes, which it changes. False if they are damaged. */
bool parcel_open(uint8_t *bytes, enum protocol protocol, struct http_request *request,
                 struct usp_extent *extent);
/* For a request of two stacks or more. The halves share its samples by their weights. */
bool parcel_halve(const struct http_request *request, enum protocol protocol, uint64_t sample_count,
                  struct parcel halves[2]);
