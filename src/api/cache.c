/* Files are opened as they are loaded, so that the caller learns of a wrong one at once. */
#include "api/machine.h"
#include "api/residence.h"
#include "api/sized.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"

#include <libdeflate.h>
#include <string.h>
#include <sys/stat.h>
#include <unspool/module.h>

enum {
    DEFAULT_UNUSED_LIMIT = 64 << 20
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
    USP_TRACK_FAILURES;
    struct usp_cache *made = USP_TRY_NEW(struct usp_cache);
    if (!made || !(made->modules = usp_module_cache_create(&(struct usp_module_finder){0}))) {
        free(made);
        return USP_ERROR_NO_MEMORY;
    }
    made->largest_copy = own.largest_copy;
    made->unused_limit = own.unused_limit ?: DEFAULT_UNUSED_LIMIT;
    pthread_mutex_init(&made->lock, NULL);
    TAILQ_INIT(&made->unused);
    *cache = made;
    return USP_OK;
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

/* Takes over `object`, and returns a module that is in use, or NULL if it cannot be used. */
static struct usp_module *adopt(struct load *load, struct usp_object *object)
{
    if (object && !object->relocatable)
        return usp_residence_adopt(load->cache, &load->identity, load->sysroot, object, NULL);
    if (object)
        usp_fail(&load->error, "%s: an object file, which has no addresses yet", object->path);
    usp_object_destroy(object);
    return NULL;
}

/* `used` is a module that is in use, or NULL if memory ran out. */
static int hand_out(struct usp_module *used, int status, struct usp_module **module)
{
    if (!used || usp_memory_ran_out()) {
        usp_residence_leave(used);
        return USP_ERROR_NO_MEMORY;
    }
    *module = usp_residence_hand_out(used);
    return status;
}

/* Hands out `found` if there is one and it is what was expected, and else a stand-in. */
static int finish(struct load *load, const char *source, struct usp_module *found,
                  struct usp_module **module)
{
    if (usp_memory_ran_out() ||
        (found && usp_build_id_check(&usp_residence_of(found)->build_id, &load->expected, source,
                                     &load->error)))
        return hand_out(found, USP_OK, module);
    int status = found ? USP_ERROR_BUILD_ID : USP_ERROR_UNUSABLE;
    usp_residence_leave(found);
    usp_forget_failed_fetch();
    struct usp_module_identity absent = {.path = load->identity.path, .build_id = load->expected};
    return hand_out(usp_residence_adopt(load->cache, &absent, NULL, NULL, load->error.message),
                    status, module);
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
        exists ? usp_residence_find(load->cache, &load->identity, load->sysroot) : NULL;
    if (known || usp_memory_ran_out())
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
    USP_TRACK_FAILURES;
    if (usp_path_is_anonymous(path))
        return hand_out(usp_residence_anonymous(cache, &load.identity), USP_OK, module);
    USP_AUTO_FREE char *full_path = usp_path_under(load.sysroot, path);
    return full_path ? finish(&load, full_path, find_or_open(&load, full_path), module)
                     : USP_ERROR_NO_MEMORY;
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
        struct usp_module *module = usp_residence_find(load->cache, &load->identity, NULL);
        if (!module && !usp_memory_ran_out()) {
            void *copy = usp_try_copy(image.data, image.size);
            module = adopt(load, usp_object_part_from_memory(load->identity.path, copy, image.size,
                                                             load->identity.arch, &load->error));
        }
        if (!module || holds(module, image))
            return module;
        usp_residence_leave(module);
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
    USP_TRACK_FAILURES;
    return finish(&load, name, find_or_copy(&load, (struct usp_bytes){image, size}), module);
}

int usp_module_describe(const struct usp_module *module, struct usp_module_info *info)
{
    if (!module || !usp_sized_is_sound(info, USP_FIRST_SIZE(struct usp_module_info, is_generated)))
        return USP_ERROR_ARGUMENT;
    USP_TRACK_FAILURES;
    const struct usp_residence *residence = usp_residence_of(module);
    struct usp_module_info own = {
        .path = module->identity.path,
        .problem = usp_residence_problem(module),
        .build_id = residence->build_id.bytes,
        .build_id_size = residence->build_id.size,
        .machine = residence->arch ? residence->arch->elf_machine : 0,
        .is_generated = module->anonymous,
    };
    if (usp_memory_ran_out())
        return USP_ERROR_NO_MEMORY;
    usp_sized_write(&own, sizeof own, info);
    return USP_OK;
}
