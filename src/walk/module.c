#include "walk/module.h"

#include "base/alloc.h"

#include <inttypes.h>
#include <string.h>

struct usp_module_cache {
    struct usp_module_finder finder;
    struct {
        char *key;
        struct usp_module *value;
    } * modules;
    struct usp_module **retired;
};

bool usp_module_open(struct usp_module *module)
{
    if (module->tried || module->anonymous)
        return module->object;
    module->tried = true;
    struct usp_error error;
    module->object = module->finder->open(module->finder->context, &module->identity, &error);
    if (!module->object) {
        module->problem = usp_strdup(error.message);
        return false;
    }
    struct usp_unwind_source source = {
        .object = module->object, .root = module->finder->root, .path = module->identity.path};
    module->table = usp_lazy_table_create(&source);
    return true;
}

struct usp_module_cache *usp_module_cache_create(const struct usp_module_finder *finder)
{
    struct usp_module_cache *cache = USP_NEW(struct usp_module_cache);
    cache->finder = *finder;
    sh_new_strdup(cache->modules);
    return cache;
}

static void destroy_module(struct usp_module *module)
{
    usp_lazy_table_destroy(module->table);
    usp_object_destroy(module->object);
    free(module->problem);
    free((char *)module->identity.path);
    free(module);
}

void usp_module_cache_destroy(struct usp_module_cache *cache)
{
    for (size_t i = 0; i < shlenu(cache->modules); i++)
        destroy_module(cache->modules[i].value);
    for (size_t i = 0; i < arrlenu(cache->retired); i++)
        destroy_module(cache->retired[i]);
    arrfree(cache->retired);
    shfree(cache->modules);
    free(cache);
}

/* The names that Linux and perf give to memory with no file behind it. */
static bool is_anonymous(const char *path)
{
    static const char *const prefixes[] = {"//anon", "/anon_hugepage", "/dev/zero", "/SYSV"};
    for (size_t i = 0; i < USP_COUNT(prefixes); i++)
        if (!strncmp(path, prefixes[i], strlen(prefixes[i])))
            return true;
    return path[0] == '\0' || (path[0] == '[' && strcmp(path, "[vdso]") != 0);
}

static char *key_of(const struct usp_module_identity *identity)
{
    char build_id[USP_BUILD_ID_TEXT_SIZE];
    usp_build_id_text(&identity->build_id, build_id);
    return usp_format("%s %" PRIx64 " %" PRIx64 " %" PRIx64 " %d %d %s", build_id, identity->device,
                      identity->inode, identity->inode_generation, identity->pid,
                      identity->is_overwritten, identity->path);
}

struct usp_module *usp_module_cache_get(struct usp_module_cache *cache,
                                        const struct usp_module_identity *identity)
{
    bool anonymous = is_anonymous(identity->path);
    struct usp_module_identity kept = *identity;
    kept.pid = anonymous ? identity->pid : 0;
    USP_AUTO_FREE char *key = key_of(&kept);
    struct usp_module *module = shget(cache->modules, key);
    if (module)
        return module;
    module = USP_NEW(struct usp_module);
    module->identity = kept;
    module->identity.path = usp_strdup(identity->path);
    module->finder = &cache->finder;
    module->anonymous = anonymous;
    shput(cache->modules, key, module);
    return module;
}

void usp_module_cache_retire(struct usp_module_cache *cache, struct usp_module *module)
{
    USP_AUTO_FREE char *key = key_of(&module->identity);
    if (shget(cache->modules, key) == module && shdel(cache->modules, key))
        arrput(cache->retired, module);
}
