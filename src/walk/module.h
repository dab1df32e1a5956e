/*
 * A module is what a mapping maps: a file, opened when first needed, or anonymous code. Threads may
 * share modules and their cache, if its finder can serve several at once.
 */
#pragma once

#include "base/maps.h"
#include "table/lazy.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

/* What a source knows of a mapped file. Fields that it does not know are zero. */
struct usp_module_identity {
    const char *path;
    struct usp_build_id build_id;
    uint64_t device;
    uint64_t inode;
    uint64_t inode_generation;
    /* The offsets that were mapped as code, if the file is to be checked or searched by them. */
    struct usp_range offsets;
    const struct usp_arch *arch; /* of the part, if the file is universal */
    int32_t pid;         /* of the process that mapped it, which only anonymous modules keep */
    bool is_32_bit_vdso; /* which has the same name as the other */
    bool is_overwritten; /* the file is known to hold something else by now */
    bool is_embedded;    /* it is the object inside the file that has code at `offsets` */
    bool may_be_part;    /* `offsets` need not be all that a loader mapped */
};

static inline struct usp_module_identity usp_identity_at(struct usp_module_identity identity,
                                                         struct usp_range addresses)
{
    identity.is_32_bit_vdso = addresses.end <= UINT32_MAX && !strcmp(identity.path, "[vdso]");
    return identity;
}

/* Sources know best where their files are, and how to tell that one has been replaced. */
struct usp_module_finder {
    struct usp_object *(*open)(void *context, const struct usp_module_identity *identity,
                               struct usp_error *error);
    void *context;
    const char *root; /* where separate debug files are looked for: "" or a sysroot */
};

struct usp_module {
    struct usp_module_identity identity;
    const struct usp_module_finder *finder; /* NULL if it was adopted */
    bool anonymous;                         /* no file is behind it, as with JIT code */
    pthread_mutex_t opening;
    atomic_bool tried;
    /*
     * A file has either an object or a problem. Once it is tried these never change, except while
     * a public cache has no use for the module (api/residence.h).
     */
    struct usp_object *object;
    struct usp_lazy_table *table;
    char *problem;
    char *root; /* where its table looks for a separate debug file */

    /* The cache's. */
    char *key;
    struct usp_module *next;
    bool is_retired;

    void *user_data; /* for the owner of its cache */
};

/* Opens the module's file if that has not been tried, and returns whether it is open. */
bool usp_module_open(struct usp_module *module);

/* An empty table for the module's object, or NULL on failure. */
struct usp_lazy_table *usp_module_new_table(const struct usp_module *module);

/*
 * Modules are shared by all processes that map the same file, and their cache owns them. In a
 * library, each call that gives a pointer gives NULL if memory runs out.
 */
struct usp_module_cache *usp_module_cache_create(const struct usp_module_finder *finder);
void usp_module_cache_destroy(struct usp_module_cache *cache);
struct usp_module *usp_module_cache_get(struct usp_module_cache *cache,
                                        const struct usp_module_identity *identity);
/* NULL if there is none yet. */
struct usp_module *usp_module_cache_find(struct usp_module_cache *cache,
                                         const struct usp_module_identity *identity);
/*
 * For a caller that opens files itself: makes a module of `object`, which it takes over, or without
 * one of `problem`. If the cache has that module by now, returns it. A failure is kept apart from
 * its identity, so the next try may succeed.
 */
struct usp_module *usp_module_cache_adopt(struct usp_module_cache *cache,
                                          const struct usp_module_identity *identity,
                                          const char *root, struct usp_object *object,
                                          const char *problem);
/* Returns true to take the module, which is then its to destroy. */
typedef bool usp_module_taker(void *context, struct usp_module *module);
/* Offers it every module. */
void usp_module_cache_sift(struct usp_module_cache *cache, usp_module_taker *take, void *context);
/* The module is then the caller's to destroy. */
void usp_module_cache_remove(struct usp_module_cache *cache, const struct usp_module *module);
void usp_module_destroy(struct usp_module *module);
/* The module lives on, but from now on its identity gets a new one. */
void usp_module_cache_retire(struct usp_module_cache *cache, struct usp_module *module);
