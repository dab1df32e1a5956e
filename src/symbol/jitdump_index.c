#include "symbol/jitdump_index.h"

#include <string.h>

/* docs/limits.md states the limits. */
enum {
    BLOCK_BITS = 10,
    MOST_FUNCTIONS = 4000000,
    MOST_LINKS = 1 << 23,
    FREE_LINKS = 1024,
    BYTES_FOR_EACH_LINK = 16,
    MOST_BLOCKS = 1 << 21,
    MOST_STEPS = 4096,
    MOST_RECENT = 256,
};

void usp_jit_index_deinit(struct usp_jit_index *index)
{
    USP_EACH (list, index->lists)
        arrfree(*list);
    arrfree(index->lists);
    arrfree(index->functions);
    usp_map_deinit(&index->blocks);
}

static struct usp_range blocks_of(struct usp_range addresses)
{
    return (struct usp_range){addresses.start >> BLOCK_BITS,
                              ((addresses.end - 1) >> BLOCK_BITS) + 1};
}

bool usp_jit_index_has_room(const struct usp_jit_index *index, struct usp_range addresses,
                            uint64_t file_size)
{
    uint64_t count = blocks_of(addresses).end - blocks_of(addresses).start;
    uint64_t most_links =
        USP_MIN(FREE_LINKS + file_size / BYTES_FOR_EACH_LINK, (uint64_t)MOST_LINKS);
    return arrlenu(index->functions) < MOST_FUNCTIONS && index->link_count + count <= most_links &&
           count <= MOST_BLOCKS - arrlenu(index->lists);
}

static uint32_t **list_of(const struct usp_jit_index *index, uint64_t block)
{
    const uint64_t *place = usp_map_find(&index->blocks, block);
    return place ? &index->lists[*place] : NULL;
}

static bool reserve_link(struct usp_jit_index *index, uint64_t block)
{
    if (!list_of(index, block)) {
        size_t count = arrlenu(index->lists);
        if (!USP_TRY_RESERVE(index->lists, count + 1) || !usp_map_put(&index->blocks, block, count))
            return false;
        USP_TRY_PUT(index->lists, NULL);
    }
    uint32_t **list = list_of(index, block);
    return USP_TRY_RESERVE(*list, arrlenu(*list) + 1);
}

static void note_overlap(struct usp_jit_index *index, const uint32_t *list,
                         const struct usp_jit_function *function)
{
    size_t count = arrlenu(list);
    index->has_overlap |= count > MOST_RECENT;
    for (size_t i = count - USP_MIN(count, (size_t)MOST_RECENT); i < count; i++) {
        struct usp_jit_function *older = &index->functions[list[i] - 1];
        struct usp_range common = usp_range_within(older->addresses, function->addresses);
        if (older->pid != function->pid || common.start >= common.end)
            continue;
        index->has_overlap = true;
        if (older->addresses.start == function->addresses.start)
            older->left = USP_MIN(older->left, function->loaded);
    }
}

bool usp_jit_index_add(struct usp_jit_index *index, struct usp_jit_function function)
{
    struct usp_range blocks = blocks_of(function.addresses);
    for (uint64_t block = blocks.start; block < blocks.end; block++)
        if (!reserve_link(index, block))
            return false;
    if (!USP_TRY_PUT(index->functions, function))
        return false;
    for (uint64_t block = blocks.start; block < blocks.end; block++) {
        uint32_t **list = list_of(index, block);
        note_overlap(index, *list, &function);
        USP_TRY_PUT(*list, (uint32_t)arrlenu(index->functions));
    }
    index->link_count += blocks.end - blocks.start;
    return true;
}

static size_t count_loaded_by(const struct usp_jit_index *index, const uint32_t *list,
                              uint64_t time)
{
    size_t low = 0;
    for (size_t high = arrlenu(list); low < high;) {
        size_t middle = low + (high - low) / 2;
        if (index->functions[list[middle] - 1].loaded <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

enum usp_jitdump_answer usp_jit_index_find(const struct usp_jit_index *index,
                                           struct usp_jitdump_query query, uint32_t *number)
{
    uint32_t **list = list_of(index, query.address >> BLOCK_BITS);
    enum usp_jitdump_answer answer = USP_JITDUMP_NOTHING;
    size_t next = list ? count_loaded_by(index, *list, query.latest) : 0;
    for (unsigned steps = 0; next--; steps++) {
        const struct usp_jit_function *function = &index->functions[(*list)[next] - 1];
        if (steps == MOST_STEPS)
            return USP_JITDUMP_SEVERAL;
        if (function->pid != query.pid || !usp_range_holds(function->addresses, query.address))
            continue;
        if (function->left <= query.earliest)
            break;
        if (answer && strcmp(function->name, index->functions[*number - 1].name) != 0)
            return USP_JITDUMP_SEVERAL;
        *number = answer ? *number : (*list)[next];
        answer = answer ? USP_JITDUMP_SAME_NAME : USP_JITDUMP_FUNCTION;
        if (function->loaded <= query.earliest)
            break;
    }
    return answer;
}
