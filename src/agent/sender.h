/* Takes profiles to one endpoint by way of a spool, on a thread of its own. */
#pragma once

#include "agent/batch.h"
#include "agent/size_limit.h"

/* When the next request may go. Times are those of usp_now_ns. */
struct usp_schedule {
    uint64_t any_ns;   /* by the server's rate, or its Retry-After; this holds even for a stop */
    uint64_t new_ns;   /* for a request that has not failed yet */
    uint64_t retry_ns; /* for one that has */
    unsigned backoff_ms;
    unsigned last_try_count; /* of the failures in a row since the stop */
};

struct usp_sender {
    struct usp_http_client client;
    struct usp_spool spool;

    /* For its thread alone. */
    struct usp_schedule schedule;
    struct usp_size_limit size_limit;
    bool is_last_try;
    bool has_complained;
    long status_complained_of;

    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool is_stopping;
    struct usp_amount sent;
    struct usp_amount dropped;
};

/* It must not move. Deinitialise it even on failure. Its spool is a folder under `spools`. */
bool usp_sender_init(struct usp_sender *sender, const struct usp_endpoint *endpoint,
                     const char *spools, uint64_t most_size, struct usp_error *error);
void usp_sender_deinit(struct usp_sender *sender);

/* Also sends what an earlier run has left. */
void usp_sender_start(struct usp_sender *sender);
/* Never waits for the endpoint. */
void usp_sender_hand(struct usp_sender *sender, const struct usp_batch *batch);
/* Gives it until then to send the rest. */
void usp_sender_stop_by(struct usp_sender *sender, uint64_t deadline_ns);
/* Waits for it to stop, and says what became of the profiles. */
void usp_sender_finish(struct usp_sender *sender);
