/* A file's image in reserved memory, which is filled a piece at a time. Threads may share one. */
#pragma once

#include "object/source.h"

#include <pthread.h>

struct usp_reserve {
    struct usp_bytes image;
    struct usp_source source;
    pthread_mutex_t lock; /* held while pieces are read */
    atomic_size_t size;   /* of those that have been */
    atomic_bool has_piece[];
};

/* For the file that is open as `fd`, which stays the caller's. NULL, with errno, on failure. */
struct usp_reserve *usp_reserve_create(const char *root, const char *path, int fd);
void usp_reserve_destroy(struct usp_reserve *reserve);

/* Gives back the memory that lies wholly in `part`. No other thread may be using the reserve. */
void usp_reserve_forget(struct usp_reserve *reserve, struct usp_bytes part);

/* These are usp_object_fetch and usp_object_copy_out. */
struct usp_bytes usp_reserve_fetch(struct usp_reserve *reserve, struct usp_bytes part);
bool usp_reserve_copy_out(struct usp_reserve *reserve, struct usp_bytes part, void *out);
