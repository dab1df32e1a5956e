/* Who ran the samples, as a store of many machines' profiles wants to know. */
#pragma once

#include "export/measure.h"

/* The samples of one service, in one container or in none. */
struct usp_origin {
    char *service;
    char *container; /* its id, or NULL */
    usp_id *traces;  /* stb_ds array of those that have samples */
};

/* As an stb_ds array. With no `service`, each is named after its systemd unit or container. */
struct usp_origin *usp_origins_of(const struct usp_profile *profile, const char *service);
void usp_origins_free(struct usp_origin *origins);

enum {
    /* Pyroscope cuts the innermost frames off a deeper stack, so a series leaves out its middle. */
    USP_DEEPEST_SERIES_STACK = 1000
};

/* The samples of one event from one origin, which a server stores as one profile. */
struct usp_series {
    const struct usp_origin *origin;
    struct usp_measure measure; /* its period is the average of these samples */
    usp_id *traces;             /* stb_ds array */
    uint64_t count;
    uint64_t weight;
};

/* As an stb_ds array, which points into `origins`. */
struct usp_series *usp_series_of(const struct usp_profile *profile,
                                 const struct usp_origin *origins);
void usp_series_free(struct usp_series *all);
