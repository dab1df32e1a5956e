/* A folder of profiles, oldest first, that is kept within a size. Two threads may share it. */
#pragma once

#include "base/error.h"

#include <pthread.h>

struct amount {
    uint64_t profiles;
    uint64_t samples;
};

static inline void add_amount(struct amount *sum, struct amount amount)
{
    sum->profiles += amount.profiles;
    sum->samples += amount.samples;
}

struct spooled {
    char *name;
    uint64_t size;
    uint64_t sample_count;
};

struct spool {
    char *folder;
    const char *ending; /* files that it has not named are left alone */
    uint64_t most_size;
    int fd;

    pthread_mutex_t lock;
    struct spooled *files; /* stb_ds array */
    uint64_t size;
    bool is_first_lent; /* and so not to be dropped */
};

/* Makes the folder, and takes it for this process alone. Sets errno: EWOULDBLOCK if another has. */
bool spool_open(struct spool *spool, const char *folder, const char *ending, uint64_t most_size,
                struct usp_error *error);
/* Takes the files of another such folder, unless that is in use. Before any is put or borrowed. */
void spool_adopt(struct spool *spool, const char *folder);
/* Also takes one that did not open. */
void spool_close(struct spool *spool);

/* Adds to `dropped` the oldest files, as far as they must make room. */
bool spool_put(struct spool *spool, struct usp_bytes bytes, uint64_t sample_count,
               struct amount *dropped, struct usp_error *error);
struct amount spool_amount(struct spool *spool);

/* Gives the oldest file's contents as an stb_ds array, empty if they are lost. False if there is
 * none. */
bool spool_borrow(struct spool *spool, uint8_t **contents, uint64_t *sample_count);
void spool_return(struct spool *spool, bool is_done_with);
