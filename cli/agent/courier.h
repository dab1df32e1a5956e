/* Takes profiles to one endpoint by way of a spool, on a thread of its own. */
#pragma once

#include "parcels.h"
#include "size_limit.h"

/* When the next request may go. Times are those of usp_now_ns. */
struct schedule {
    uint64_t any_ns;   /* by the server's rate, or its Retry-After; this holds even for a stop */
    uint64_t new_ns;   /* for a request that has not failed yet */
    uint64_t retry_ns; /* for one that has */
    unsigned backoff_ms;
    unsigned last_try_count; /* of the failures in a row since the stop */
};

struct courier {
    struct http_client client;
    struct spool spool;

    /* For its thread alone. */
    struct schedule schedule;
    struct size_limit size_limit;
    bool is_last_try;
    bool has_complained;
    long status_complained_of;

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_stopping;
    struct amount sent;
    struct amount dropped;
};

/* It must not move. Deinitialise it even on failure. Its spool is a folder under `spools`. */
bool courier_init(struct courier *courier, const struct endpoint *endpoint, const char *spools,
                  uint64_t most_size, struct usp_error *error);
void courier_deinit(struct courier *courier);

/* Also sends what an earlier run has left. */
void courier_start(struct courier *courier);
/* Never waits for the endpoint. */
void courier_hand(struct courier *courier, const struct parcel *parcel);
/* Gives it until then to send the rest. */
void courier_stop_by(struct courier *courier, uint64_t deadline_ns);
/* Waits for it to stop, and says what became of the profiles. */
void courier_finish(struct courier *courier);
