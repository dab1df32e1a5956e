#include "api/address_space.h"

#include "api/sized.h"
#include "base/alloc.h"

static struct usp_address_space *new_owner(struct usp_shared_space *shared)
{
    struct usp_address_space *space = USP_NEW(struct usp_address_space);
    shared->owners++;
    space->shared = shared;
    return space;
}

static void release(struct usp_shared_space *shared)
{
    if (--shared->owners)
        return;
    usp_space_deinit(&shared->space);
    free(shared);
}

int usp_address_space_create(struct usp_address_space **space)
{
    if (!space)
        return USP_ERROR_ARGUMENT;
    *space = new_owner(USP_NEW(struct usp_shared_space));
    return USP_OK;
}

int usp_address_space_copy(const struct usp_address_space *space, struct usp_address_space **copy)
{
    if (!space || !copy)
        return USP_ERROR_ARGUMENT;
    *copy = new_owner(space->shared);
    return USP_OK;
}

void usp_address_space_destroy(struct usp_address_space *space)
{
    if (space)
        release(space->shared);
    free(space);
}

/* The mappings, for this owner alone to change. */
static struct usp_shared_space *unshared(struct usp_address_space *space)
{
    struct usp_shared_space *old = space->shared;
    if (old->owners == 1)
        return old;
    struct usp_shared_space *own = USP_NEW(struct usp_shared_space);
    own->owners = 1;
    own->arch = old->arch;
    own->is_mixed = old->is_mixed;
    usp_space_copy(&old->space, &own->space);
    release(old);
    space->shared = own;
    return own;
}

int usp_address_space_map(struct usp_address_space *space, uint64_t start, uint64_t size,
                          uint64_t offset, struct usp_module *module)
{
    if (!space || !module || start + size <= start)
        return USP_ERROR_ARGUMENT;
    struct usp_shared_space *own = unshared(space);
    if (module->object) {
        own->is_mixed |= own->arch && own->arch != module->object->arch;
        own->arch = module->object->arch;
    }
    usp_space_map(&own->space, (struct usp_mapping){{start, start + size}, offset, module});
    return USP_OK;
}

int usp_address_space_unmap(struct usp_address_space *space, uint64_t start, uint64_t size)
{
    if (!space || start + size <= start)
        return USP_ERROR_ARGUMENT;
    usp_space_unmap(&unshared(space)->space, (struct usp_range){start, start + size});
    return USP_OK;
}

int usp_address_space_locate(const struct usp_address_space *space, uint64_t address,
                             struct usp_address_info *info)
{
    if (!space || !usp_sized_is_sound(info, USP_FIRST_SIZE(struct usp_address_info, file_address)))
        return USP_ERROR_ARGUMENT;
    const struct usp_mapping *mapping = usp_space_find(&space->shared->space, address);
    if (!mapping)
        return USP_ERROR_NOT_FOUND;
    struct usp_address_info own = {
        .module = mapping->module,
        .file_offset = address - mapping->addresses.start + mapping->offset,
    };
    if (!usp_mapping_file_address(mapping, address, &own.file_address))
        own.file_address = USP_NO_ADDRESS;
    usp_sized_write(&own, sizeof own, info);
    return USP_OK;
}
