/*
 * How long a public cache keeps each module, and each module's contents.
 *
 * A module is in use while an address space maps it or a call reads it, and only then may its
 * `object`, `table` and `problem` be read. An unused one waits in a queue. When the queue outgrows
 * its limit, the oldest loses its contents, which its next use reads again. The module itself goes
 * with them only if the caller has released it.
 */
#pragma once

#include "base/arena.h"
#include "base/intern.h"
#include "walk/module.h"

#include <sys/queue.h>
#include <unspool/module.h>

/* A module's `user_data`. */
struct usp_residence {
    /* These never change. */
    struct usp_cache *cache;
    struct usp_module *module;
    const struct usp_arch *arch; /* NULL for a stand-in and for generated code */
    struct usp_build_id build_id;
    const char *problem;
    size_t file_size;
    uint64_t modified_ns;
    bool is_copy; /* which the caller asked for, and which no file need give again */

    atomic_size_t users;    /* moves to or from 0 only under the cache's lock */
    atomic_bool is_ready;   /* for use: it has its contents, or is known to lack them */
    atomic_bool is_missing; /* its file has changed or gone */

    /* Under the cache's lock. */
    size_t loads;  /* that have not been released */
    size_t weight; /* while it is in the queue; else 0 */
    TAILQ_ENTRY(usp_residence) queue;

    /* What calls have handed out, which outlasts the contents. Under the module's `opening`. */
    char *late_problem;
    struct usp_bytes *expressions; /* stb_ds array */
    struct usp_intern_set expression_set;
    struct usp_arena arena;
};

struct usp_cache {
    size_t largest_copy;
    size_t unused_limit;
    pthread_mutex_t lock; /* taken before any lock of a module, and never held to open a file */
    struct usp_module_cache *modules;   /* NULL once the cache has been destroyed */
    TAILQ_HEAD(, usp_residence) unused; /* the oldest first */
    size_t unused_weight;
    size_t orphan_count; /* modules that address spaces still mapped when it was destroyed */
};

static inline struct usp_residence *usp_residence_of(const struct usp_module *module)
{
    return module->user_data;
}

/*
 * These three give a module that is in use, or NULL. The first is NULL too if the cache has no such
 * module, or cannot have its contents from the file under `root`.
 */
struct usp_module *usp_residence_find(struct usp_cache *cache,
                                      const struct usp_module_identity *identity, const char *root);
/* As usp_module_cache_adopt. */
struct usp_module *usp_residence_adopt(struct usp_cache *cache,
                                       const struct usp_module_identity *identity, const char *root,
                                       struct usp_object *object, const char *problem);
struct usp_module *usp_residence_anonymous(struct usp_cache *cache,
                                           const struct usp_module_identity *identity);

/* Begins a use. False if memory ran out. A module whose file has gone then acts as a stand-in. */
USP_MUST_CHECK bool usp_residence_enter(const struct usp_module *module);
/* Begins one more use of a module that is in use. */
void usp_residence_share(const struct usp_module *module);
/* Ends a use, unless `module` is NULL. */
void usp_residence_leave(const struct usp_module *module);

/* Gives the caller a module that is in use, which now lasts until it is released. Ends that use. */
struct usp_module *usp_residence_hand_out(struct usp_module *module);

/* A copy of an expression that lasts as long as the module. None if memory ran out. */
struct usp_bytes usp_residence_keep(const struct usp_module *module, struct usp_bytes expression);
/* What is wrong with the module, or NULL. This may run out of memory. */
const char *usp_residence_problem(const struct usp_module *module);
/* Notes, for usp_residence_problem, if a fetch has failed for good. Returns whether one has. */
bool usp_residence_is_lost(const struct usp_module *module);
