#include "walk/module.h"

#include "base/alloc.h"
#include "base/lock.h"
#include "base/prefix.h"

#include <inttypes.h>
#include <string.h>

struct usp_module_cache {
    struct usp_module_finder finder;
    pthread_mutex_t lock; /* never held while a file is opened */
    struct {
        char *key;
        struct usp_module *value;
    } * modules;
    struct usp_module **retired;
};

/* Publishes what a try yielded to every thread. */
static void settle(struct usp_module *module, const char *root, struct usp_object *object,
                   const char *problem)
{
    module->object = object;
    if (object) {
        module->root = usp_strdup(root);
        struct usp_unwind_source source = {
            .object = object, .root = module->root, .path = module->identity.path};
        module->table = usp_lazy_table_create(&source);
    } else {
        module->problem = usp_strdup(problem);
    }
    atomic_store_explicit(&module->tried, true, memory_order_release);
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

struct usp_module_cache *usp_module_cache_create(const struct usp_module_finder *finder)
{
    struct usp_module_cache *cache = USP_NEW(struct usp_module_cache);
    cache->finder = *finder;
    pthread_mutex_init(&cache->lock, NULL);
    sh_new_strdup(cache->modules);
    return cache;
}

void usp_module_destroy(struct usp_module *module)
{
    usp_lazy_table_destroy(module->table);
    usp_object_destroy(module->object);
    pthread_mutex_destroy(&module->opening);
    free(module->problem);
    free(module->root);
    free((char *)module->identity.path);
    free(module);
}

void usp_module_cache_destroy(struct usp_module_cache *cache)
{
    for (size_t i = 0; i < shlenu(cache->modules); i++)
        usp_module_destroy(cache->modules[i].value);
    USP_EACH (module, cache->retired)
        usp_module_destroy(*module);
    arrfree(cache->retired);
    shfree(cache->modules);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

bool usp_path_is_anonymous(const char *path)
{
    static const char *const prefixes[] = {"//anon", "/anon_hugepage", "/dev/zero", "/SYSV"};
    for (size_t i = 0; i < USP_COUNT(prefixes); i++)
        if (usp_starts_with(path, prefixes[i]))
            return true;
    return path[0] == '\0' || (path[0] == '[' && strcmp(path, "[vdso]") != 0);
}

static char *key_of(const struct usp_module_identity *identity)
{
    char build_id[USP_BUILD_ID_TEXT_SIZE];
    usp_build_id_text(&identity->build_id, build_id);
    return usp_format("%s %" PRIx64 " %" PRIx64 " %" PRIx64 " %d %d %d %d %s", build_id,
                      identity->device, identity->inode, identity->inode_generation, identity->pid,
                      identity->is_32_bit_vdso, identity->is_overwritten,
                      identity->arch ? identity->arch->elf_machine : 0, identity->path);
}

/* The caller holds the cache's lock. */
static struct usp_module *add_module(struct usp_module_cache *cache, const char *key,
                                     const struct usp_module_identity *identity)
{
    struct usp_module *module = USP_NEW(struct usp_module);
    module->identity = *identity;
    module->identity.path = usp_strdup(identity->path);
    pthread_mutex_init(&module->opening, NULL);
    shput(cache->modules, key, module);
    return module;
}

struct usp_module *usp_module_cache_get(struct usp_module_cache *cache,
                                        const struct usp_module_identity *identity)
{
    bool anonymous = usp_path_is_anonymous(identity->path);
    struct usp_module_identity kept = *identity;
    kept.pid = anonymous ? identity->pid : 0;
    USP_AUTO_FREE char *key = key_of(&kept);
    USP_HOLD(&cache->lock);
    struct usp_module *module = shget(cache->modules, key);
    if (module)
        return module;
    module = add_module(cache, key, &kept);
    module->finder = &cache->finder;
    module->anonymous = anonymous;
    return module;
}

struct usp_module *usp_module_cache_find(struct usp_module_cache *cache,
                                         const struct usp_module_identity *identity)
{
    USP_AUTO_FREE char *key = key_of(identity);
    USP_HOLD(&cache->lock);
    return shget(cache->modules, key);
}

struct usp_module *usp_module_cache_adopt(struct usp_module_cache *cache,
                                          const struct usp_module_identity *identity,
                                          const char *root, struct usp_object *object,
                                          const char *problem)
{
    USP_AUTO_FREE char *plain_key = key_of(identity);
    USP_AUTO_FREE char *failure_key = object ? NULL : usp_format("!%s %s", plain_key, problem);
    const char *key = object ? plain_key : failure_key;
    USP_HOLD(&cache->lock);
    struct usp_module *module = shget(cache->modules, key);
    if (module) {
        usp_object_destroy(object);
        return module;
    }
    module = add_module(cache, key, identity);
    settle(module, root, object, problem);
    return module;
}

void usp_module_cache_sift(struct usp_module_cache *cache, usp_module_taker *take, void *context)
{
    USP_HOLD(&cache->lock);
    for (size_t i = shlenu(cache->modules); i-- > 0;)
        if (take(context, cache->modules[i].value))
            (void)shdel(cache->modules, cache->modules[i].key);
    for (size_t i = arrlenu(cache->retired); i-- > 0;)
        if (take(context, cache->retired[i]))
            arrdelswap(cache->retired, i);
}

void usp_module_cache_retire(struct usp_module_cache *cache, struct usp_module *module)
{
    USP_AUTO_FREE char *key = key_of(&module->identity);
    USP_HOLD(&cache->lock);
    if (shget(cache->modules, key) == module && shdel(cache->modules, key))
        arrput(cache->retired, module);
}
