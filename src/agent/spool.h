/* A folder of profiles, oldest first, that is kept within a size. Two threads may share it. */
#pragma once

#include "base/error.h"

#include <pthread.h>

struct usp_amount {
    uint64_t profiles;
    uint64_t samples;
};

static inline void usp_add_amount(struct usp_amount *sum, struct usp_amount amount)
{
    sum->profiles += amount.profiles;
    sum->samples += amount.samples;
}

struct usp_spooled {
    char *name;
    uint64_t size;
    uint64_t sample_count;
    unsigned failure_count; /* in this run */
    bool is_lent;           /* and so not to be dropped */
};

/* The contents of a file. */
struct usp_batch {
    uint8_t *bytes; /* stb_ds array */
    uint64_t sample_count;
};

struct usp_spool {
    char *folder;
    const char *ending; /* files that it has not named are left alone */
    uint64_t most_size;
    int fd;

    pthread_mutex_t writing; /* held while files are added, and taken before `lock` */
    pthread_mutex_t lock;
    struct usp_spooled *files; /* stb_ds array */
    uint64_t size;
};

/* Makes the folder, and takes it for this process alone. Sets errno: EWOULDBLOCK if another has. */
bool usp_spool_open(struct usp_spool *spool, const char *folder, const char *ending,
                    uint64_t most_size, struct usp_error *error);
/* Takes the files of another such folder, unless that is in use. Before any is put or borrowed. */
void usp_spool_adopt(struct usp_spool *spool, const char *folder);
/* Also takes one that did not open. */
void usp_spool_close(struct usp_spool *spool);

/* Adds to `dropped` the oldest files, as far as they must make room. */
bool usp_spool_put(struct usp_spool *spool, struct usp_bytes bytes, uint64_t sample_count,
                   struct usp_amount *dropped, struct usp_error *error);
struct usp_amount usp_spool_amount(struct usp_spool *spool);

/*
 * The next file is the oldest of those that have failed least often, so that none holds up the
 * rest. Gives how often that is, or returns false if the spool is empty.
 */
bool usp_spool_peek(struct usp_spool *spool, unsigned *failure_count);

struct usp_loan {
    struct usp_batch batch; /* its bytes are the caller's to free */
    unsigned failure_count;
    int cause; /* the errno, if it could not be read */
};

enum usp_loan_end {
    USP_LOAN_UNTRIED,
    USP_LOAN_FAILED,
    USP_LOAN_DONE, /* the file is removed */
};

/* Lends the next file, if there is one. Only one is lent at a time. */
bool usp_spool_borrow(struct usp_spool *spool, struct usp_loan *loan);
void usp_spool_return(struct usp_spool *spool, enum usp_loan_end end);
/* Ends the loan, if it succeeds: these two take the file's place. `dropped` is as for spool_put. */
bool usp_spool_replace(struct usp_spool *spool, const struct usp_batch halves[2],
                       struct usp_amount *dropped, struct usp_error *error);
