/* Who ran the samples, as a store of many machines' profiles wants to know. */
#pragma once

#include "profile/profile.h"

struct usp_tag {
    const char *key;
    const char *value;
};

/* The samples of one service, in one container or in none. */
struct usp_origin {
    char *service;
    char *container; /* its id, or NULL */
    usp_id *traces;  /* stb_ds array of those that have samples */
};

/* As an stb_ds array. With no `service`, each is named after its systemd unit or container. */
struct usp_origin *usp_origins_of(const struct usp_profile *profile, const char *service);
void usp_origins_free(struct usp_origin *origins);
