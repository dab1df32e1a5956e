#include "api/address_space.h"

#include "api/residence.h"
#include "api/sized.h"

/* Each mapping is one use of its module. */
static void release(struct usp_shared_space *shared)
{
    if (--shared->owners)
        return;
    USP_EACH (mapping, shared->space.mappings)
        usp_residence_leave(mapping->module);
    usp_space_deinit(&shared->space);
    free(shared);
}

static int add_owner(struct usp_shared_space *shared, struct usp_address_space **owner)
{
    struct usp_address_space *space = shared ? USP_TRY_NEW(struct usp_address_space) : NULL;
    if (!space)
        return USP_ERROR_NO_MEMORY;
    shared->owners++;
    space->shared = shared;
    *owner = space;
    return USP_OK;
}

int usp_address_space_create(struct usp_address_space **space)
{
    if (!space)
        return USP_ERROR_ARGUMENT;
    USP_TRACK_FAILURES;
    struct usp_shared_space *shared = USP_TRY_NEW(struct usp_shared_space);
    int status = add_owner(shared, space);
    if (status)
        free(shared);
    return status;
}

int usp_address_space_copy(const struct usp_address_space *space, struct usp_address_space **copy)
{
    USP_TRACK_FAILURES;
    return space && copy ? add_owner(space->shared, copy) : USP_ERROR_ARGUMENT;
}

void usp_address_space_destroy(struct usp_address_space *space)
{
    if (space)
        release(space->shared);
    free(space);
}

/* The mappings, for this owner alone to change; or NULL. */
static struct usp_shared_space *unshared(struct usp_address_space *space)
{
    struct usp_shared_space *old = space->shared;
    if (old->owners == 1)
        return old;
    struct usp_shared_space *own = USP_TRY_NEW(struct usp_shared_space);
    if (!own || !usp_space_copy(&old->space, &own->space)) {
        free(own);
        return NULL;
    }
    own->owners = 1;
    own->arch = old->arch;
    own->is_mixed = old->is_mixed;
    USP_EACH (mapping, own->space.mappings)
        usp_residence_share(mapping->module);
    release(old);
    space->shared = own;
    return own;
}

/* Makes sure that `addresses` can be mapped or unmapped, and counts the uses that will be left. */
static struct usp_shared_space *prepare_change(struct usp_address_space *space,
                                               struct usp_range addresses)
{
    struct usp_shared_space *own = unshared(space);
    if (!own || !usp_space_reserve(&own->space))
        return NULL;
    struct usp_range overlap = usp_space_overlap(&own->space, addresses);
    for (size_t i = overlap.start; i < overlap.end; i++) {
        const struct usp_mapping *old = &own->space.mappings[i];
        int parts_left =
            (old->addresses.start < addresses.start) + (old->addresses.end > addresses.end);
        if (parts_left == 0)
            usp_residence_leave(old->module);
        else if (parts_left == 2)
            usp_residence_share(old->module);
    }
    return own;
}

int usp_address_space_map(struct usp_address_space *space, uint64_t start, uint64_t size,
                          uint64_t offset, struct usp_module *module)
{
    if (!space || !module || start + size <= start)
        return USP_ERROR_ARGUMENT;
    USP_TRACK_FAILURES;
    if (!usp_residence_enter(module))
        return USP_ERROR_NO_MEMORY;
    struct usp_mapping mapping = {
        .addresses = {start, start + size}, .offset = offset, .module = module};
    struct usp_shared_space *own = prepare_change(space, mapping.addresses);
    if (!own) {
        usp_residence_leave(module);
        return USP_ERROR_NO_MEMORY;
    }
    if (module->object) {
        own->is_mixed |= own->arch && own->arch != module->object->arch;
        own->arch = module->object->arch;
    }
    usp_space_map(&own->space, mapping);
    return USP_OK;
}

int usp_address_space_unmap(struct usp_address_space *space, uint64_t start, uint64_t size)
{
    if (!space || start + size <= start)
        return USP_ERROR_ARGUMENT;
    USP_TRACK_FAILURES;
    struct usp_range addresses = {start, start + size};
    struct usp_shared_space *own = prepare_change(space, addresses);
    if (!own)
        return USP_ERROR_NO_MEMORY;
    usp_space_unmap(&own->space, addresses);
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
