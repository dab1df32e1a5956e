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
    unsigned failure_count; /* in this run */
    bool is_lent;           /* and so not to be dropped */
};

/* The contents of a file. */
struct parcel {
    uint8_t *bytes; /* stb_ds array */
    uint64_t sample_count;
};

struct spool {
    char *folder;
    const char *ending; /* files that it has not named are left alone */
    uint64_t most_size;
    int fd;

    pthread_mutex_t writing; /* held while files are added, and taken before `lock` */
    pthread_mutex_t lock;
    struct spooled *files; /* stb_ds array */
    uint64_t size;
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

/*
 * The next file is the oldest of those that have failed least often, so that none holds up the
 * rest. Gives how often that is, or returns false if the spool is empty.
 */
bool spool_peek(struct spool *spool, unsigned *failure_count);

struct loan {
    struct parcel parcel; /* its bytes are the caller's to free */
    unsigned failure_count;
    int cause; /* the errno, if it could not be read */
};

enum loan_end {
    LOAN_UNTRIED,
    LOAN_FAILED,
    LOAN_DONE, /* the file is removed */
};

/* Lends the next file, if there is one. Only one is lent at a time. */
bool spool_borrow(struct spool *spool, struct loan *loan);
void spool_return(struct spool *spool, enum loan_end end);
/* Ends the loan, if it succeeds: these two take the file's place. `dropped` is as for spool_put. */
bool spool_replace(struct spool *spool, const struct parcel halves[2], struct amount *dropped,
                   struct usp_error *error);
