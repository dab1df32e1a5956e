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

/*
 * Linux hands out addresses downwards, and /proc lists them upwards. So the array has room at both
 * ends, and a change moves whichever side of it is shorter, together with the header if need be.
 */
void usp_space_deinit(struct usp_space *space)
{
    if (space->mappings)
        free(stbds_header(space->mappings - space->room_below));
    *space = (struct usp_space){0};
}

/* Gives `to` the mappings of `from`, and `room` on either side of them. */
static bool lay_out(const struct usp_space *from, size_t room, struct usp_space *to)
{
    size_t count = arrlenu(from->mappings);
    stbds_array_header *block =
        usp_try_realloc(NULL, sizeof *block + (count + 2 * room) * sizeof *to->mappings);
    if (!block)
        return false;
    to->mappings = (struct usp_mapping *)(block + 1) + room;
    to->room_below = room;
    *stbds_header(to->mappings) = (stbds_array_header){.length = count, .capacity = count + room};
    if (count)
        memcpy(to->mappings, from->mappings, count * sizeof *to->mappings);
    return true;
}

bool usp_space_copy(const struct usp_space *space, struct usp_space *copy)
{
    copy->stamp = new_stamp();
    return !arrlenu(space->mappings) || lay_out(space, 0, copy);
}

static bool make_room(struct usp_space *space, size_t wanted)
{
    size_t count = arrlenu(space->mappings);
    if (space->mappings && space->room_below >= wanted && arrcap(space->mappings) >= count + wanted)
        return true;
    struct usp_space old = *space;
    if (!lay_out(&old, count / 2 + 2 * wanted, space))
        return false;
    usp_space_deinit(&old);
    return true;
}

bool usp_space_reserve(struct usp_space *space)
{
    return make_room(space, 2); /* for a new mapping, and the second half of one that it splits */
}

/* Puts `count` new mappings in the place of those from `first` up to `end`. */
static void splice(struct usp_space *space, size_t first, size_t end, const struct usp_mapping *new,
                   size_t count)
{
    ptrdiff_t growth = (ptrdiff_t)count - (ptrdiff_t)(end - first);
    if (!make_room(space, (size_t)USP_MAX(growth, 0)))
        return;
    struct usp_mapping *old = space->mappings;
    stbds_array_header header = *stbds_header(old);
    if (growth && first < header.length - end) {
        space->mappings = memmove(old - growth, old, first * sizeof *old);
        space->room_below -= (size_t)growth;
        header.capacity += (size_t)growth;
    } else if (growth) {
        memmove(old + end + growth, old + end, (header.length - end) * sizeof *old);
    }
    header.length += (size_t)growth;
    *stbds_header(space->mappings) = header;
    memcpy(space->mappings + first, new, count * sizeof *new);
}

static size_t count_starting_by(const struct usp_space *space, uint64_t address)
{
    return usp_count_up_to(space->mappings, arrlenu(space->mappings), sizeof *space->mappings,
                           address);
}

struct usp_range usp_space_overlap(const struct usp_space *space, struct usp_range addresses)
{
    size_t end = count_starting_by(space, addresses.end - 1);
    size_t first = end;
    while (first > 0 && space->mappings[first - 1].addresses.end > addresses.start)
        first--;
    return (struct usp_range){first, end};
}

/* Clears `addresses`, and puts `mapping` there unless it is NULL. */
static void replace(struct usp_space *space, struct usp_range addresses,
                    const struct usp_mapping *mapping)
{
    if (addresses.start >= addresses.end)
        return;
    struct usp_range overlap = usp_space_overlap(space, addresses);
    size_t first = overlap.start;
    size_t end = overlap.end;
    struct usp_mapping parts[3];
    size_t count = 0;
    if (first < end && space->mappings[first].addresses.start < addresses.start) {
        parts[count] = space->mappings[first];
        parts[count++].addresses.end = addresses.start;
    }
    if (mapping)
        parts[count++] = *mapping;
    if (first < end && space->mappings[end - 1].addresses.end > addresses.end) {
        parts[count] = space->mappings[end - 1];
        parts[count].offset += addresses.end - parts[count].addresses.start;
        parts[count++].addresses.start = addresses.end;
    }
    if (first < end || count)
        splice(space, first, end, parts, count);
    if (first < end)
        space->stamp = new_stamp();
}

void usp_space_unmap(struct usp_space *space, struct usp_range addresses)
{
    replace(space, addresses, NULL);
}

void usp_space_map(struct usp_space *space, struct usp_mapping mapping)
{
    if (!space->stamp)
        space->stamp = new_stamp();
    replace(space, mapping.addresses, &mapping);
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
