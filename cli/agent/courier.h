/* Takes profiles to one endpoint by way of a spool, on a thread of its own. */
#pragma once

#include "parcels.h"
#include "spool.h"

struct courier {
    struct http_client client;
    struct spool spool;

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
