#include "walk/space.h"

#include "base/alloc.h"
#include "base/search.h"

#include <stdatomic.h>

static uint64_t new_stamp(void)
{
    static atomic_uint_least64_t last_stamp;
    return ++last_stamp;
}

const struct usp_space *usp_space_of_unknown_code(void)
{
    enum {
        FIRST_PAGE_SIZE = 4096
    };
    static struct usp_module unknown = {.identity.path = "", .anonymous = true};
    static struct {
        stbds_array_header header;
        struct usp_mapping mapping;
    } array = {{.length = 1}, {.addresses = {FIRST_PAGE_SIZE, UINT64_MAX}, .module = &unknown}};
    static const struct usp_space space = {.mappings = &array.mapping};
    return &space;
}

void usp_space_deinit(struct usp_space *space)
{
    arrfree(space->mappings);
    space->stamp = 0;
}

void usp_space_copy(const struct usp_space *space, struct usp_space *copy)
{
    USP_EACH (mapping, space->mappings)
        arrput(copy->mappings, *mapping);
    copy->stamp = new_stamp();
}

static size_t count_starting_by(const struct usp_space *space, uint64_t address)
{
    return usp_count_up_to(space->mappings, arrlenu(space->mappings), sizeof *space->mappings,
                           address);
}

static void insert(struct usp_space *space, struct usp_mapping mapping)
{
    if (mapping.addresses.start >= mapping.addresses.end)
        return;
    size_t at = count_starting_by(space, mapping.addresses.start);
    arrins(space->mappings, at, mapping);
}

void usp_space_unmap(struct usp_space *space, struct usp_range addresses)
{
    if (addresses.start >= addresses.end)
        return;
    size_t end = count_starting_by(space, addresses.end - 1);
    size_t first = end;
    while (first > 0 && space->mappings[first - 1].addresses.end > addresses.start)
        first--;
    if (first == end)
        return;
    struct usp_mapping below = space->mappings[first];
    struct usp_mapping above = space->mappings[end - 1];
    below.addresses.end = addresses.start;
    above.offset += addresses.end - above.addresses.start;
    above.addresses.start = addresses.end;
    arrdeln(space->mappings, first, end - first);
    insert(space, below);
    insert(space, above);
    space->stamp = new_stamp();
}

void usp_space_map(struct usp_space *space, struct usp_mapping mapping)
{
    if (!space->stamp)
        space->stamp = new_stamp();
    usp_space_unmap(space, mapping.addresses);
    insert(space, mapping);
}

const struct usp_mapping *usp_space_find(const struct usp_space *space, uint64_t address)
{
    const struct usp_mapping *mapping = USP_FLOOR(space->mappings, address);
    return mapping && address < mapping->addresses.end ? mapping : NULL;
}

bool usp_mapping_file_address(const struct usp_mapping *mapping, uint64_t address,
                              uint64_t *file_address)
{
    uint64_t offset = address - mapping->addresses.start + mapping->offset;
    return usp_module_open(mapping->module) &&
           usp_object_address_of(mapping->module->object, offset, file_address);
}
