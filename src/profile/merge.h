/* Merges the profiles of several files, whose ids, addresses and clocks have nothing in common. */
#pragma once

#include "profile/profile.h"

/* Zero it to start. */
struct usp_merger {
    struct usp_profile *whole;
    struct usp_merged_boot *boots; /* stb_ds arrays */
    struct usp_range *spans;       /* of each file's samples, on the whole's clock */
    struct {
        int32_t key;    /* a pid or tid in the whole */
        uint32_t value; /* the boot that has it */
    } * id_owners;
};

/*
 * Samples keep their dates where those are known, and else follow the earlier files'. A thread
 * keeps its id, unless another machine's or boot's thread has it.
 */
void usp_merger_add(struct usp_merger *merger, const struct usp_profile *part);
/* Returns the merged profile, or NULL if nothing was added, and frees all else. */
struct usp_profile *usp_merger_finish(struct usp_merger *merger);
