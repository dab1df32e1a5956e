#include "runtime/hotspot/code_cache.h"

#include "base/search.h"
#include "runtime/hotspot/release_check.h"

enum {
    MOST_HEAPS = 8,
    MOST_MEMORY = 64 << 20,
    MOST_SEGMENT_BITS = 16,
};

struct heap {
    struct usp_range addresses;
    uint64_t map; /* a byte for each segment */
    unsigned segment_bits;
};

struct entry {
    uint64_t start;
    struct usp_blob *blob;
};

struct usp_code_cache {
    struct heap heaps[MOST_HEAPS];
    size_t heap_count;
    struct usp_range extent;
    struct entry *entries;     /* stb_ds array, sorted */
    struct usp_blob **dropped; /* stb_ds array: freed by the JVM, but sites may point to them */
    size_t memory;
};

static void add_heap(struct usp_code_cache *cache, const struct usp_jvm *jvm, uint64_t address)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    uint64_t memory = address + layout->heap_memory.at;
    struct heap heap = {{usp_jvm_read(jvm, memory, layout->space_start),
                         usp_jvm_read(jvm, memory, layout->space_end)},
                        usp_jvm_read(jvm, address + layout->heap_map.at, layout->space_start),
                        (unsigned)usp_jvm_read(jvm, address, layout->heap_segment_bits)};
    if (heap.addresses.start >= heap.addresses.end || heap.segment_bits > MOST_SEGMENT_BITS)
        return;
    cache->heaps[cache->heap_count++] = heap;
    cache->extent = (struct usp_range){USP_MIN(cache->extent.start, heap.addresses.start),
                                       USP_MAX(cache->extent.end, heap.addresses.end)};
}

struct usp_code_cache *usp_code_cache_create(const struct usp_jvm *jvm)
{
    const struct usp_jvm_layout *layout = &jvm->layout;
    struct usp_code_cache *cache = USP_NEW(struct usp_code_cache);
    cache->extent.start = UINT64_MAX;
    uint64_t list = usp_jvm_read(jvm, 0, layout->code_heaps);
    if (layout->lone_code_heap.size) {
        add_heap(cache, jvm, list);
    } else {
        uint64_t count = usp_jvm_read(jvm, list, layout->list_length);
        uint64_t items = usp_jvm_read(jvm, list, layout->list_items);
        for (uint64_t i = 0; i < USP_MIN(count, MOST_HEAPS); i++)
            add_heap(cache, jvm, usp_remote_word(jvm->remote, items + i * USP_JVM_WORD));
    }
    if (usp_range_holds(cache->extent, layout->return_to_call_stub))
        return cache;
    free(cache);
    return NULL;
}

void usp_code_cache_empty(struct usp_code_cache *cache)
{
    USP_EACH (entry, cache->entries)
        usp_blob_destroy(entry->blob);
    USP_EACH (blob, cache->dropped)
        usp_blob_destroy(*blob);
    arrfree(cache->entries);
    arrfree(cache->dropped);
    cache->memory = 0;
}

void usp_code_cache_destroy(struct usp_code_cache *cache)
{
    usp_code_cache_empty(cache);
    free(cache);
}

bool usp_code_cache_is_full(const struct usp_code_cache *cache)
{
    return cache->memory > MOST_MEMORY;
}

struct usp_range usp_code_cache_extent(const struct usp_code_cache *cache)
{
    return cache->extent;
}

/* Each byte of the map says how many segments to go back towards the block's start (heap.cpp). */
static uint64_t block_in(const struct usp_jvm *jvm, const struct heap *heap, uint64_t address)
{
    enum {
        FREE = 0xff,
        MOST_HOPS = 4096
    };
    uint64_t segment = (address - heap->addresses.start) >> heap->segment_bits;
    for (unsigned i = 0; i < MOST_HOPS; i++) {
        uint8_t back = FREE;
        usp_remote_bytes(jvm->remote, heap->map + segment, 1, &back);
        if (back == FREE || back > segment)
            break;
        if (!back)
            return heap->addresses.start + (segment << heap->segment_bits);
        segment -= back;
    }
    return 0;
}

/* Returns where the blob starts, if any, of the block that now holds the address. */
static uint64_t blob_start_around(const struct usp_jvm *jvm, uint64_t address)
{
    const struct usp_code_cache *cache = jvm->code;
    uint64_t block = 0;
    for (const struct heap *heap = cache->heaps; heap < cache->heaps + cache->heap_count; heap++)
        if (usp_range_holds(heap->addresses, address))
            block = block_in(jvm, heap, address);
    return block ? block + jvm->layout.sizeof_block.at : 0;
}

static struct usp_blob *read_blob_around(struct usp_jvm *jvm, uint64_t address)
{
    uint64_t start = blob_start_around(jvm, address);
    struct usp_blob *blob = start ? usp_blob_read(jvm, start) : NULL;
    if (!blob || usp_range_holds(blob->addresses, address))
        return blob;
    usp_blob_destroy(blob);
    return NULL;
}

/* Drops the blobs that overlap the range. Returns the index at which a new blob there belongs. */
static size_t drop_all_in(struct usp_code_cache *cache, struct usp_range range)
{
    struct entry *entries = cache->entries;
    size_t end = usp_count_up_to(entries, arrlenu(entries), sizeof *entries, range.end - 1);
    size_t first = end;
    for (; first > 0 && entries[first - 1].blob->addresses.end > range.start; first--) {
        entries[first - 1].blob->is_dropped = true;
        arrput(cache->dropped, entries[first - 1].blob);
    }
    if (first < end)
        arrdeln(cache->entries, first, end - first);
    return first;
}

static bool is_still_there(struct usp_jvm *jvm, struct usp_blob *blob)
{
    struct usp_jvm_freshness *freshness = &jvm->freshness;
    if (blob->is_dropped || !blob->age.seen_ns || blob->age.seen_ns == freshness->sample_ns)
        return !blob->is_dropped;
    bool is_unchanged =
        usp_jvm_is_unchanged(jvm, &freshness->code, blob->age, !blob->is_unloadable);
    if (is_unchanged && !blob->may_go_uncounted)
        return true;
    /* A freed blob leaves its header behind, and a neighbour's bytes can make that look used. */
    if (usp_blob_confirm(jvm, blob) &&
        blob_start_around(jvm, blob->addresses.end - 1) == blob->addresses.start) {
        blob->age.seen_ns = freshness->sample_ns;
        return true;
    }
    if (usp_jvm_late_read_end(jvm, &freshness->code) == USP_END_PROCESS_GONE)
        return is_unchanged;
    drop_all_in(jvm->code, blob->addresses);
    return false;
}

bool usp_code_cache_still_has(struct usp_jvm *jvm, struct usp_blob *blob)
{
    return is_still_there(jvm, blob) && blob->age.since_ns <= jvm->freshness.sample_ns;
}

/* Whether the blob was in place at the sample. It dates the blob back if the counts allow that. */
static bool was_there(struct usp_jvm *jvm, struct usp_blob *blob)
{
    struct usp_jvm_freshness *freshness = &jvm->freshness;
    struct usp_jvm_age *age = &blob->age;
    /* It may have been read for an earlier sample, whose captured counts were out of date. */
    if (age->since_ns > freshness->sample_ns && freshness->counts)
        age->since_ns = USP_MIN(age->since_ns, usp_jvm_age_of_new(jvm, &freshness->code).since_ns);
    return age->since_ns <= freshness->sample_ns;
}

/*
 * Copies the blob at the address. It keeps the age of an `earlier` copy of the same blob. A stub
 * has no id to prove that by: the compilers' buffers come and go at one address, all alike.
 */
static struct usp_blob *add_blob_around(struct usp_jvm *jvm, uint64_t address,
                                        struct usp_blob *earlier)
{
    struct usp_code_cache *cache = jvm->code;
    struct usp_blob *blob = read_blob_around(jvm, address);
    if (!blob)
        return NULL;
    if (earlier && earlier->kind != USP_BLOB_STUB &&
        earlier->addresses.start == blob->addresses.start && usp_blob_confirm(jvm, earlier))
        blob->age.since_ns = USP_MIN(blob->age.since_ns, earlier->age.since_ns);
    blob->may_be_unfinished = blob->age.since_ns > jvm->freshness.sample_ns;
    size_t index = drop_all_in(cache, blob->addresses);
    arrins(cache->entries, index, ((struct entry){blob->addresses.start, blob}));
    cache->memory += usp_blob_memory(blob);
    return blob;
}

struct usp_blob *usp_code_cache_find(struct usp_jvm *jvm, uint64_t address)
{
    const struct entry *entry = USP_FLOOR(jvm->code->entries, address);
    struct usp_blob *blob = entry ? entry->blob : NULL;
    if (!blob || !usp_range_holds(blob->addresses, address) || !is_still_there(jvm, blob))
        blob = add_blob_around(jvm, address, NULL);
    else if (was_there(jvm, blob) && blob->may_be_unfinished) /* the old copy will not do */
        blob = add_blob_around(jvm, address, blob);
    return blob && usp_range_holds(blob->code, address) &&
                   blob->age.since_ns <= jvm->freshness.sample_ns &&
                   usp_release_check_blob(jvm, blob)
               ? blob
               : NULL;
}
