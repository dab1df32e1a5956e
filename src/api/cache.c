/* Files are opened as they are loaded, so that the caller learns of a wrong one at once. */
#include "api/machine.h"
#include "api/sized.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "walk/module.h"

#include <libdeflate.h>
#include <string.h>
#include <sys/stat.h>
#include <unspool/module.h>

struct usp_cache {
    struct usp_module_cache *modules;
    size_t largest_copy;
};

/* One call of usp_cache_load_file or usp_cache_load_bytes. */
struct load {
    struct usp_cache *cache;
    struct usp_module_identity identity; /* the contents, whatever is expected of them */
    const char *sysroot;
    struct usp_build_id expected;
    struct usp_error error;
};

int usp_cache_create(const struct usp_cache_options *options, struct usp_cache **cache)
{
    struct usp_cache_options own = {0};
    size_t first_size = USP_FIRST_SIZE(struct usp_cache_options, largest_copy);
    int status = options ? usp_sized_read(options, first_size, &own, sizeof own) : USP_OK;
    if (status || !cache)
        return status ? status : USP_ERROR_ARGUMENT;
    *cache = USP_NEW(struct usp_cache);
    (*cache)->modules = usp_module_cache_create(&(struct usp_module_finder){0});
    (*cache)->largest_copy = own.largest_copy;
    return USP_OK;
}

void usp_cache_destroy(struct usp_cache *cache)
{
    if (cache)
        usp_module_cache_destroy(cache->modules);
    free(cache);
}

static int begin(struct usp_cache *cache, const char *path, const struct usp_load_options *options,
                 struct load *load)
{
    struct usp_load_options own = {0};
    size_t first_size = USP_FIRST_SIZE(struct usp_load_options, build_id_size);
    int status = options ? usp_sized_read(options, first_size, &own, sizeof own) : USP_OK;
    if (status)
        return status;
    if (!cache || !path || (own.build_id_size && !own.build_id))
        return USP_ERROR_ARGUMENT;
    load->cache = cache;
    load->identity = (struct usp_module_identity){.path = path};
    load->identity.arch = own.machine ? usp_arch_of_machine(own.machine) : NULL;
    if (own.reserved || (own.machine && !load->identity.arch))
        return USP_ERROR_ARGUMENT;
    load->sysroot = own.sysroot ? own.sysroot : "";
    load->expected = usp_build_id_from((struct usp_bytes){own.build_id, own.build_id_size});
    return USP_OK;
}

/* Takes over `object`, and returns NULL if it cannot be used. */
static struct usp_module *adopt(struct load *load, struct usp_object *object)
{
    if (object && !object->relocatable)
        return usp_module_cache_adopt(load->cache->modules, &load->identity, load->sysroot, object,
                                      NULL);
    if (object)
        usp_fail(&load->error, "%s: an object file, which has no addresses yet", object->path);
    usp_object_destroy(object);
    return NULL;
}

/* Hands out `found` if there is one and it is what was expected, and else a stand-in. */
static int finish(struct load *load, const char *source, struct usp_module *found,
                  struct usp_module **module)
{
    if (found &&
        usp_build_id_check(&found->object->build_id, &load->expected, source, &load->error)) {
        *module = found;
        return USP_OK;
    }
    struct usp_module_identity absent = {.path = load->identity.path, .build_id = load->expected};
    *module =
        usp_module_cache_adopt(load->cache->modules, &absent, NULL, NULL, load->error.message);
    return found ? USP_ERROR_BUILD_ID : USP_ERROR_UNUSABLE;
}

static struct usp_module *find_or_open(struct load *load, const char *full_path)
{
    if (!strcmp(load->identity.path, "[vdso]")) {
        usp_fail(&load->error, "[vdso]: not a file; give its bytes to usp_cache_load_bytes");
        return NULL;
    }
    /* Any change to a file moves its st_ctime, which no program can set back. */
    struct stat status = {0};
    bool exists = usp_stat_in(load->sysroot, load->identity.path, &status);
    load->identity.device = status.st_dev;
    load->identity.inode = status.st_ino;
    load->identity.inode_generation = usp_nanoseconds(status.st_ctim);
    struct usp_module *known =
        exists ? usp_module_cache_find(load->cache->modules, &load->identity) : NULL;
    if (known)
        return known;
    struct usp_object *object =
        usp_object_open_copying(load->sysroot, load->identity.path, load->cache->largest_copy,
                                load->identity.arch, &load->error);
    if (!object || (object->device == status.st_dev && object->inode == status.st_ino))
        return adopt(load, object);
    usp_fail(&load->error, "%s: it was replaced while it was being opened", full_path);
    usp_object_destroy(object);
    return NULL;
}

int usp_cache_load_file(struct usp_cache *cache, const char *path,
                        const struct usp_load_options *options, struct usp_module **module)
{
    struct load load;
    int status = module ? begin(cache, path, options, &load) : USP_ERROR_ARGUMENT;
    if (status)
        return status;
    if (usp_path_is_anonymous(path)) {
        *module = usp_module_cache_get(cache->modules, &load.identity);
        return USP_OK;
    }
    USP_AUTO_FREE char *full_path = usp_path_under(load.sysroot, path);
    return finish(&load, full_path, find_or_open(&load, full_path), module);
}

static bool holds(const struct usp_module *module, struct usp_bytes image)
{
    return module->object->image.size == image.size &&
           !memcmp(module->object->image.data, image.data, image.size);
}

/* An image has no inode: its checksum stands for one, and the generation counts collisions. */
static struct usp_module *find_or_copy(struct load *load, struct usp_bytes image)
{
    load->identity.device = UINT64_MAX;
    load->identity.inode = libdeflate_crc32(0, image.data, image.size);
    for (;; load->identity.inode_generation++) {
        struct usp_module *module = usp_module_cache_find(load->cache->modules, &load->identity);
        if (!module) {
            void *copy = memcpy(usp_realloc(NULL, image.size), image.data, image.size);
            module = adopt(load, usp_object_part_from_memory(load->identity.path, copy, image.size,
                                                             load->identity.arch, &load->error));
        }
        if (!module || holds(module, image))
            return module;
    }
}

int usp_cache_load_bytes(struct usp_cache *cache, const char *name, const void *image, size_t size,
                         const struct usp_load_options *options, struct usp_module **module)
{
    struct load load;
    bool is_sound = module && image && size <= PTRDIFF_MAX;
    int status = is_sound ? begin(cache, name, options, &load) : USP_ERROR_ARGUMENT;
    if (status)
        return status;
    return finish(&load, name, find_or_copy(&load, (struct usp_bytes){image, size}), module);
}

int usp_module_describe(const struct usp_module *module, struct usp_module_info *info)
{
    if (!module || !usp_sized_is_sound(info, USP_FIRST_SIZE(struct usp_module_info, is_generated)))
        return USP_ERROR_ARGUMENT;
    const struct usp_object *object = module->object;
    const struct usp_build_id *id = object ? &object->build_id : &module->identity.build_id;
    struct usp_module_info own = {
        .path = module->identity.path,
        .problem = module->problem,
        .build_id = id->bytes,
        .build_id_size = id->size,
        .machine = object ? object->arch->elf_machine : 0,
        .is_generated = module->anonymous,
    };
    usp_sized_write(&own, sizeof own, info);
    return USP_OK;
}
