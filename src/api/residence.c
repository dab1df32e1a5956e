#include "api/residence.h"

#include "api/sized.h"
#include "base/clock.h"
#include "base/lock.h"

enum {
    /* An open file may hold a mapping or two, so this limits their number as well. */
    LEAST_FILE_WEIGHT = 128 << 10
};

/* The walker asks only whether a module has a problem. */
static char lacks_contents[] = "";

/* The caller holds the cache's lock. Another thread may be reading an unready module's contents. */
static size_t memory_of(struct usp_residence *residence)
{
    const struct usp_module *module = residence->module;
    size_t size = sizeof *module + sizeof *residence + strlen(module->key) * 2;
    if (!residence->is_ready && residence->users)
        return size;
    return size + (module->object ? usp_object_memory(module->object) : 0) +
           (module->table ? usp_lazy_table_memory(module->table) : 0);
}

static void drop_contents(struct usp_residence *residence, bool drops_copy)
{
    struct usp_module *module = residence->module;
    if (!residence->arch)
        return;
    residence->is_ready = false;
    usp_lazy_table_destroy(module->table);
    module->table = NULL;
    module->problem = NULL;
    if (drops_copy || !residence->is_copy) {
        usp_object_destroy(module->object);
        module->object = NULL;
    }
}

static void destroy(struct usp_residence *residence)
{
    drop_contents(residence, true);
    usp_module_destroy(residence->module);
    free(residence->late_problem);
    arrfree(residence->expressions);
    usp_intern_deinit(&residence->expression_set);
    usp_arena_deinit(&residence->arena);
    free(residence);
}

static void dequeue(struct usp_residence *residence)
{
    if (!residence->weight)
        return;
    TAILQ_REMOVE(&residence->cache->unused, residence, queue);
    residence->cache->unused_weight -= residence->weight;
    residence->weight = 0;
}

/* For a module that is neither in use nor in the queue. */
static void evict(struct usp_residence *residence)
{
    if (residence->loads)
        return drop_contents(residence, false);
    usp_module_cache_remove(residence->cache->modules, residence->module);
    destroy(residence);
}

static void trim(struct usp_cache *cache, size_t limit, const struct usp_residence *spared)
{
    struct usp_residence *oldest = TAILQ_FIRST(&cache->unused);
    while (cache->unused_weight > limit && oldest != spared) {
        struct usp_residence *next = TAILQ_NEXT(oldest, queue);
        dequeue(oldest);
        evict(oldest);
        oldest = next;
    }
}

/* The newest is spared: it is likely to be mapped next, or asked for another row. */
static void enqueue(struct usp_residence *residence)
{
    struct usp_cache *cache = residence->cache;
    const struct usp_object *object = residence->module->object;
    if (residence->is_missing || (object && usp_object_is_lost(object))) {
        residence->is_missing = true;
        drop_contents(residence, false); /* so that the next use looks for the file again */
    }
    residence->weight =
        USP_MAX(memory_of(residence), residence->module->object ? LEAST_FILE_WEIGHT : 0);
    cache->unused_weight += residence->weight;
    TAILQ_INSERT_TAIL(&cache->unused, residence, queue);
    trim(cache, cache->unused_limit, residence);
}

/* Moves the count, unless it is or would become 0. */
static bool change_users(struct usp_residence *residence, int change)
{
    size_t users = residence->users;
    while (users && users + change)
        if (atomic_compare_exchange_weak(&residence->users, &users, users + change))
            return true;
    return false;
}

static void free_cache(struct usp_cache *cache)
{
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

void usp_residence_share(const struct usp_module *module)
{
    usp_residence_of(module)->users++;
}

void usp_residence_leave(const struct usp_module *module)
{
    struct usp_residence *residence = module ? usp_residence_of(module) : NULL;
    if (!residence || change_users(residence, -1))
        return;
    struct usp_cache *cache = residence->cache;
    pthread_mutex_lock(&cache->lock);
    bool is_last_orphan = false;
    bool is_unused = !--residence->users;
    if (is_unused && cache->modules) {
        enqueue(residence);
    } else if (is_unused) {
        destroy(residence);
        is_last_orphan = !--cache->orphan_count;
    }
    pthread_mutex_unlock(&cache->lock);
    if (is_last_orphan)
        free_cache(cache);
}

/* A new link or mode moves st_ctime too. The file is then known by its build id, if it has one. */
static bool is_same_file(const struct usp_residence *residence, const struct usp_object *object)
{
    const struct usp_module_identity *identity = &residence->module->identity;
    const struct usp_build_id *id = &object->build_id;
    return object->device == identity->device && object->inode == identity->inode &&
           object->image.size == residence->file_size && object->arch == residence->arch &&
           usp_nanoseconds(object->modified) == residence->modified_ns &&
           !memcmp(id, &residence->build_id, sizeof *id) &&
           (id->size || usp_nanoseconds(object->changed) == identity->inode_generation);
}

static void reopen(struct usp_residence *residence, const char *root)
{
    struct usp_module *module = residence->module;
    if (root && strcmp(root, module->root) != 0) {
        char *copy = usp_try_strdup(root);
        if (!copy)
            return;
        free(module->root);
        module->root = copy;
    }
    if (!residence->is_copy) {
        module->object = usp_object_open_copying(module->root, module->identity.path, 0,
                                                 module->identity.arch, NULL);
        usp_forget_failed_fetch(); /* a file that changes meanwhile is just missing */
        if (module->object && !is_same_file(residence, module->object))
            drop_contents(residence, false);
    }
    if (module->object)
        module->table = usp_module_new_table(module);
    if (usp_memory_ran_out())
        return drop_contents(residence, false);
    module->problem = module->object ? NULL : lacks_contents;
    residence->is_missing = !module->object;
    residence->is_ready = true;
}

/* For a module that is in use. Returns it, or else ends the use. */
static struct usp_module *made_ready(struct usp_module *module, const char *root)
{
    struct usp_residence *residence = module ? usp_residence_of(module) : NULL;
    if (!residence || residence->is_ready)
        return module;
    pthread_mutex_lock(&module->opening);
    if (!residence->is_ready)
        reopen(residence, root);
    bool is_ready = residence->is_ready;
    pthread_mutex_unlock(&module->opening);
    if (!is_ready)
        usp_residence_leave(module);
    return is_ready ? module : NULL;
}

/* The caller holds the cache's lock. */
static struct usp_module *with_user(struct usp_module *module)
{
    if (module) {
        usp_residence_of(module)->users++;
        dequeue(usp_residence_of(module));
    }
    return module;
}

bool usp_residence_enter(const struct usp_module *module)
{
    struct usp_residence *residence = usp_residence_of(module);
    if (!change_users(residence, 1)) {
        USP_HOLD(&residence->cache->lock);
        with_user(residence->module);
    }
    return made_ready(residence->module, NULL);
}

struct usp_module *usp_residence_find(struct usp_cache *cache,
                                      const struct usp_module_identity *identity, const char *root)
{
    pthread_mutex_lock(&cache->lock);
    struct usp_module *module = with_user(usp_module_cache_find(cache->modules, identity));
    pthread_mutex_unlock(&cache->lock);
    module = made_ready(module, root);
    if (!module || !usp_residence_is_lost(module))
        return module;
    usp_module_cache_retire(cache->modules, module);
    usp_residence_leave(module);
    return NULL;
}

/* Gives a module that may be new its residence, and begins a use. The caller holds the lock. */
static struct usp_module *admit(struct usp_cache *cache, struct usp_module *module)
{
    if (!module || module->user_data)
        return with_user(module);
    struct usp_residence *residence = module->user_data = USP_TRY_NEW(struct usp_residence);
    if (!residence) {
        usp_module_cache_remove(cache->modules, module);
        usp_module_destroy(module);
        return NULL;
    }
    const struct usp_object *object = module->object;
    residence->cache = cache;
    residence->module = module;
    residence->problem = module->problem;
    residence->build_id = object ? object->build_id : module->identity.build_id;
    residence->is_ready = true;
    if (object) {
        residence->arch = object->arch;
        residence->file_size = object->image.size;
        residence->modified_ns = usp_nanoseconds(object->modified);
        residence->is_copy = !object->inode || object->image.size <= cache->largest_copy;
    }
    return with_user(module);
}

struct usp_module *usp_residence_adopt(struct usp_cache *cache,
                                       const struct usp_module_identity *identity, const char *root,
                                       struct usp_object *object, const char *problem)
{
    pthread_mutex_lock(&cache->lock);
    struct usp_module *module =
        admit(cache, usp_module_cache_adopt(cache->modules, identity, root, object, problem));
    pthread_mutex_unlock(&cache->lock);
    return made_ready(module, root);
}

struct usp_module *usp_residence_anonymous(struct usp_cache *cache,
                                           const struct usp_module_identity *identity)
{
    USP_HOLD(&cache->lock);
    return admit(cache, usp_module_cache_get(cache->modules, identity));
}

struct usp_module *usp_residence_hand_out(struct usp_module *module)
{
    struct usp_residence *residence = usp_residence_of(module);
    pthread_mutex_lock(&residence->cache->lock);
    residence->loads++;
    pthread_mutex_unlock(&residence->cache->lock);
    usp_residence_leave(module);
    return module;
}

int usp_cache_release(struct usp_cache *cache, struct usp_module *module)
{
    struct usp_residence *residence = module ? usp_residence_of(module) : NULL;
    if (!residence || residence->cache != cache)
        return USP_ERROR_ARGUMENT;
    USP_HOLD(&cache->lock);
    if (!residence->loads)
        return USP_ERROR_ARGUMENT;
    if (!--residence->loads && !residence->users && !residence->weight)
        evict(residence);
    return USP_OK;
}

int usp_cache_trim(struct usp_cache *cache, size_t unused_size)
{
    if (!cache)
        return USP_ERROR_ARGUMENT;
    USP_HOLD(&cache->lock);
    trim(cache, unused_size, NULL);
    return USP_OK;
}

static bool count_module(void *context, struct usp_module *module)
{
    struct usp_cache_info *info = context;
    info->module_count++;
    info->size += memory_of(usp_residence_of(module));
    return false;
}

int usp_cache_describe(struct usp_cache *cache, struct usp_cache_info *info)
{
    if (!cache || !usp_sized_is_sound(info, USP_FIRST_SIZE(struct usp_cache_info, unused_limit)))
        return USP_ERROR_ARGUMENT;
    USP_HOLD(&cache->lock);
    struct usp_cache_info own = {.unused_size = cache->unused_weight,
                                 .unused_limit = cache->unused_limit};
    usp_module_cache_sift(cache->modules, count_module, &own);
    usp_sized_write(&own, sizeof own, info);
    return USP_OK;
}

/* An address space may outlive the cache, and ends its modules' uses when it is destroyed. */
static bool destroy_or_orphan(void *context, struct usp_module *module)
{
    struct usp_cache *cache = context;
    struct usp_residence *residence = usp_residence_of(module);
    if (residence->users) {
        drop_contents(residence, true);
        cache->orphan_count++;
    } else {
        destroy(residence);
    }
    return true;
}

void usp_cache_destroy(struct usp_cache *cache)
{
    if (!cache)
        return;
    pthread_mutex_lock(&cache->lock);
    usp_module_cache_sift(cache->modules, destroy_or_orphan, cache);
    usp_module_cache_destroy(cache->modules);
    cache->modules = NULL;
    bool has_orphans = cache->orphan_count;
    pthread_mutex_unlock(&cache->lock);
    if (!has_orphans)
        free_cache(cache);
}
