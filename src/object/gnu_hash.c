/* The table is a header, a Bloom filter, buckets, and then one hash for each hashed symbol. */
#include "object/gnu_hash.h"

#include "base/cursor.h"

#include <elf.h>

struct table {
    const struct usp_object *object;
    bool failed;
    uint32_t first_hashed;
    uint32_t filter_shift;
    struct usp_bytes filter;
    struct usp_bytes buckets;
    struct usp_bytes hashes; /* to the end of the segment, since nothing gives their number */
};

static uint64_t item_at(struct table *table, struct usp_bytes array, uint64_t index, size_t size)
{
    struct usp_bytes item = usp_object_fetch(table->object, usp_slice(array, index * size, size));
    table->failed |= !item.size;
    return usp_unsigned_at(item, 0, size);
}

static uint32_t word_at(struct table *table, struct usp_bytes array, uint64_t index)
{
    return (uint32_t)item_at(table, array, index, sizeof(uint32_t));
}

static struct table read_header(const struct usp_object *object, struct usp_bytes bytes)
{
    struct table table = {.object = object};
    uint32_t bucket_count = word_at(&table, bytes, 0);
    table.first_hashed = word_at(&table, bytes, 1);
    uint32_t filter_count = word_at(&table, bytes, 2);
    table.filter_shift = word_at(&table, bytes, 3);
    struct usp_cursor rest = usp_cursor_at(bytes, 4 * sizeof(uint32_t));
    table.filter = usp_read_array(&rest, filter_count, object->arch->word_size);
    table.buckets = usp_read_array(&rest, bucket_count, sizeof(uint32_t));
    table.hashes = usp_read_bytes(&rest, usp_cursor_left(&rest));
    table.failed |= rest.failed;
    return table;
}

/* An odd hash ends a chain. */
static uint64_t end_of_chain(struct table *table, uint64_t index)
{
    while (!(word_at(table, table->hashes, index - table->first_hashed) & 1) && !table->failed)
        index++;
    return index + 1;
}

uint64_t usp_gnu_hash_symbol_count(const struct usp_object *object)
{
    struct table table = read_header(object, usp_object_dynamic_bytes(object, DT_GNU_HASH));
    struct usp_cursor buckets = usp_cursor_over(usp_object_fetch(object, table.buckets));
    uint64_t last = 0;
    while (usp_cursor_left(&buckets))
        last = USP_MAX(last, usp_read_u32(&buckets));
    uint64_t count = last < table.first_hashed ? table.first_hashed : end_of_chain(&table, last);
    return table.failed ? 0 : count;
}

/* The filter turns away nearly every name that is not there, and lies beside the header. */
static bool passes_filter(struct table *table, uint32_t hash)
{
    size_t size = table->object->arch->word_size;
    size_t bits = 8 * size;
    uint64_t word =
        item_at(table, table->filter, hash / bits & (table->filter.size / size - 1), size);
    return word >> hash % bits & word >> (hash >> table->filter_shift % 32) % bits & 1;
}

bool usp_gnu_hash_candidates(const struct usp_object *object, const char *name,
                             struct usp_range *indexes)
{
    struct usp_bytes bytes = usp_object_dynamic_bytes(object, DT_GNU_HASH);
    if (!bytes.size)
        return false;
    uint32_t hash = 5381;
    for (; *name; name++)
        hash = hash * 33 + (uint8_t)*name;
    *indexes = (struct usp_range){0};
    struct table table = read_header(object, bytes);
    size_t bucket_count = table.buckets.size / sizeof hash;
    if (!bucket_count || !passes_filter(&table, hash))
        return true;
    uint64_t first = word_at(&table, table.buckets, hash % bucket_count);
    uint64_t end = first ? end_of_chain(&table, first) : 0;
    /* The symbols before the first whose hash matches need no look, which spares their pages. */
    while (first < end && (word_at(&table, table.hashes, first - table.first_hashed) ^ hash) > 1)
        first++;
    if (!table.failed)
        *indexes = (struct usp_range){first, end};
    return true;
}
