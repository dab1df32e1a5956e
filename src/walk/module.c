#include "walk/module.h"

#include "base/intern.h"
#include "base/lock.h"

#include <inttypes.h>
#include <string.h>

struct usp_module_cache {
    struct usp_module_finder finder;
    pthread_mutex_t lock;        /* never held while a file is opened */
    struct usp_module **buckets; /* chains, by the hash of a key */
    size_t bucket_count;         /* a power of two */
    size_t module_count;
};

struct usp_lazy_table *usp_module_new_table(const struct usp_module *module)
{
    return usp_lazy_table_create(&(struct usp_unwind_source){
        .object = module->object, .root = module->root, .path = module->identity.path});
}

/* Publishes what a try yielded to every thread. After a failure, the module is left untried. */
static bool settle(struct usp_module *module, const char *root, struct usp_object *object,
                   const char *problem)
{
    module->object = object;
    if (object) {
        module->root = usp_try_strdup(root);
        module->table = usp_module_new_table(module);
    } else if (!usp_has_failed()) {
        module->problem = usp_try_strdup(problem);
    }
    if (!module->table && !module->problem) {
        usp_object_destroy(object);
        free(module->root);
        module->object = NULL;
        module->root = NULL;
        return false;
    }
    atomic_store_explicit(&module->tried, true, memory_order_release);
    return true;
}

bool usp_module_open(struct usp_module *module)
{
    if (atomic_load_explicit(&module->tried, memory_order_acquire) || module->anonymous)
        return module->object;
    USP_HOLD(&module->opening);
    if (!module->tried) {
        const struct usp_module_finder *finder = module->finder;
        struct usp_error error;
        settle(module, finder->root, finder->open(finder->context, &module->identity, &error),
               error.message);
    }
    return module->object;
}

static struct usp_module **bucket_of(const struct usp_module_cache *cache, const char *key)
{
    return &cache->buckets[usp_hash_bytes(key, strlen(key)) & (cache->bucket_count - 1)];
}

static void link_module(struct usp_module_cache *cache, struct usp_module *module)
{
    struct usp_module **bucket = bucket_of(cache, module->key);
    module->next = *bucket;
    *bucket = module;
}

static bool grow(struct usp_module_cache *cache)
{
    enum {
        FEWEST_BUCKETS = 16
    };
    struct usp_module **old = cache->buckets;
    size_t old_count = cache->bucket_count;
    size_t count = USP_MAX(2 * old_count, FEWEST_BUCKETS);
    struct usp_module **buckets = usp_try_zalloc(count, sizeof(struct usp_module *));
    if (!buckets)
        return false;
    cache->buckets = buckets;
    cache->bucket_count = count;
    for (size_t i = 0; i < old_count; i++)
        for (struct usp_module *module; (module = old[i]);) {
            old[i] = module->next;
            link_module(cache, module);
        }
    free(old);
    return true;
}

struct usp_module_cache *usp_module_cache_create(const struct usp_module_finder *finder)
{
    struct usp_module_cache *cache = USP_TRY_NEW(struct usp_module_cache);
    if (!cache || !grow(cache)) {
        free(cache);
        return NULL;
    }
    cache->finder = *finder;
    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

void usp_module_destroy(struct usp_module *module)
{
    usp_lazy_table_destroy(module->table);
    usp_object_destroy(module->object);
    pthread_mutex_destroy(&module->opening);
    free(module->problem);
    free(module->root);
    free(module->key);
    free((char *)module->identity.path);
    free(module);
}

static bool take_and_destroy(void *context, struct usp_module *module)
{
    (void)context;
    usp_module_destroy(module);
    return true;
}

void usp_module_cache_destroy(struct usp_module_cache *cache)
{
    usp_module_cache_sift(cache, take_and_destroy, NULL);
    free(cache->buckets);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

static char *key_of(const struct usp_module_identity *identity)
{
    char build_id[USP_BUILD_ID_TEXT_SIZE];
    usp_build_id_text(&identity->build_id, build_id);
    int flags = identity->is_32_bit_vdso | identity->is_overwritten << 1 |
                identity->is_embedded << 2 | identity->may_be_part << 3;
    return usp_try_format("%s %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %" PRIx64
                          " %d %d %d %s",
                          build_id, identity->device, identity->inode, identity->inode_generation,
                          identity->offsets.start, identity->offsets.end, identity->pid, flags,
                          identity->arch ? identity->arch->elf_machine : 0, identity->path);
}

/* For this and the next, the caller holds the cache's lock. */
static struct usp_module *module_of(const struct usp_module_cache *cache, const char *key)
{
    struct usp_module *module = key ? *bucket_of(cache, key) : NULL;
    while (module && (module->is_retired || strcmp(module->key, key) != 0))
        module = module->next;
    return module;
}

static struct usp_module *add_module(struct usp_module_cache *cache, const char *key,
                                     const struct usp_module_identity *identity)
{
    if (!key || (cache->module_count == cache->bucket_count && !grow(cache)))
        return NULL;
    struct usp_module *module = USP_TRY_NEW(struct usp_module);
    if (!module)
        return NULL;
    module->identity = *identity;
    module->identity.path = usp_try_strdup(identity->path);
    module->key = usp_try_strdup(key);
    pthread_mutex_init(&module->opening, NULL);
    if (!module->identity.path || !module->key) {
        usp_module_destroy(module);
        return NULL;
    }
    link_module(cache, module);
    cache->module_count++;
    return module;
}

static void unlink_module(struct usp_module_cache *cache, const struct usp_module *module)
{
    struct usp_module **link = bucket_of(cache, module->key);
    while (*link != module)
        link = &(*link)->next;
    *link = module->next;
    cache->module_count--;
}

struct usp_module *usp_module_cache_get(struct usp_module_cache *cache,
                                        const struct usp_module_identity *identity)
{
    bool anonymous = usp_path_is_anonymous(identity->path);
    struct usp_module_identity kept = *identity;
    kept.pid = anonymous ? identity->pid : 0;
    USP_AUTO_FREE char *key = key_of(&kept);
    USP_HOLD(&cache->lock);
    struct usp_module *module = module_of(cache, key);
    if (module || !(module = add_module(cache, key, &kept)))
        return module;
    module->finder = &cache->finder;
    module->anonymous = anonymous;
    return module;
}

struct usp_module *usp_module_cache_find(struct usp_module_cache *cache,
                                         const struct usp_module_identity *identity)
{
    USP_AUTO_FREE char *key = key_of(identity);
    USP_HOLD(&cache->lock);
    return module_of(cache, key);
}

struct usp_module *usp_module_cache_adopt(struct usp_module_cache *cache,
                                          const struct usp_module_identity *identity,
                                          const char *root, struct usp_object *object,
                                          const char *problem)
{
    USP_AUTO_FREE char *plain_key = key_of(identity);
    USP_AUTO_FREE char *failure_key =
        object || !plain_key ? NULL : usp_try_format("!%s %s", plain_key, problem);
    const char *key = object ? plain_key : failure_key;
    USP_HOLD(&cache->lock);
    struct usp_module *module = module_of(cache, key);
    if (module || !(module = add_module(cache, key, identity))) {
        usp_object_destroy(object);
        return module;
    }
    if (settle(module, root, object, problem))
        return module;
    unlink_module(cache, module);
    usp_module_destroy(module);
    return NULL;
}

void usp_module_cache_sift(struct usp_module_cache *cache, usp_module_taker *take, void *context)
{
    USP_HOLD(&cache->lock);
    for (size_t i = 0; i < cache->bucket_count; i++) {
        for (struct usp_module **link = &cache->buckets[i]; *link;) {
            struct usp_module *next = (*link)->next;
            if (take(context, *link)) {
                *link = next;
                cache->module_count--;
            } else {
                link = &(*link)->next;
            }
        }
    }
}

void usp_module_cache_remove(struct usp_module_cache *cache, const struct usp_module *module)
{
    USP_HOLD(&cache->lock);
    unlink_module(cache, module);
}

void usp_module_cache_retire(struct usp_module_cache *cache, struct usp_module *module)
{
    USP_HOLD(&cache->lock);
    module->is_retired = true;
}
