/* See code.h, instruction-stream.h and deoptimization-data.h in V8's src/objects. */
#include "runtime/v8/code.h"

#include "base/clock.h"
#include "base/cursor.h"
#include "base/search.h"
#include "runtime/v8/heap.h"
#include "runtime/v8/maglev.h"
#include "runtime/v8/turbofan.h"

enum {
    PAGE_SIZE = 256 << 10, /* only code larger than half a page crosses a page's end */
    SEARCH_BLOCK = 4096,
    INSTRUCTION_ALIGNMENT = 32,
    STREAM_CODE = USP_V8_WORD,
    WRAPPED_SHARED = USP_V8_WORD,
    CODE_HEADER_SIZE = 8 * USP_V8_WORD,
    MISS_LIFE_NS = 1000000000,
    MOST_INLININGS = 4096,
};

struct header {
    uint64_t hash; /* 0 if there is no code */
    uint8_t bytes[CODE_HEADER_SIZE];
};

static uint64_t field_of(const struct header *header, int32_t offset, size_t size)
{
    return usp_unsigned_at((struct usp_bytes){header->bytes, sizeof header->bytes},
                           (uint64_t)offset, size);
}

/*
 * Reads the Code object whose instructions begin at `start`. Up to V8 10 that object holds the
 * instructions itself; later they are in an InstructionStream, which points to it.
 */
static struct header header_of(const struct usp_v8 *v8, uint64_t start)
{
    const struct usp_v8_layout *layout = &v8->layout;
    uint64_t stream = start - (uint64_t)layout->stream_instructions;
    uint64_t words[2] = {0};
    usp_remote_bytes(v8->reader.remote, stream, sizeof words, words);
    uint64_t code = layout->stream_type == layout->code_type
                        ? stream
                        : words[STREAM_CODE / USP_V8_WORD] - USP_V8_HEAP_TAG;
    struct header header = {0};
    if (words[0] == v8->stream_map &&
        usp_remote_bytes(v8->reader.remote, code, sizeof header.bytes, header.bytes).size ==
            sizeof header.bytes)
        header.hash = usp_hash_combine(
            usp_hash_combine(code, field_of(&header, layout->code_data, 8)),
            field_of(&header, layout->code_positions, 8) + field_of(&header, layout->code_size, 4));
    return header;
}

static bool is_stream_map(struct usp_v8 *v8, uint64_t word)
{
    /* All isolates share this map. A real map's own map is the meta map, which is its own map. */
    if (!v8->stream_map && usp_v8_type_of_map(v8, word) == v8->layout.stream_type) {
        uint64_t meta = usp_v8_field(v8, word, 0);
        if (meta && usp_v8_field(v8, meta, 0) == meta)
            v8->stream_map = word;
    }
    return word && word == v8->stream_map;
}

/* Searches back for the nearest instruction stream. Returns where its instructions start, or 0. */
static uint64_t search_back(struct usp_v8 *v8, uint64_t address)
{
    uint64_t header_size = (uint64_t)v8->layout.stream_instructions;
    uint64_t page = address - address % PAGE_SIZE;
    uint64_t at = address - address % INSTRUCTION_ALIGNMENT - header_size;
    while (at - page < PAGE_SIZE) {
        uint8_t buffer[SEARCH_BLOCK];
        uint64_t block = at - at % SEARCH_BLOCK;
        struct usp_bytes bytes =
            usp_remote_bytes(v8->reader.remote, block, at - block + USP_V8_WORD, buffer);
        for (; at - block < SEARCH_BLOCK; at -= INSTRUCTION_ALIGNMENT) {
            struct usp_cursor cursor = usp_cursor_at(bytes, at - block);
            if (is_stream_map(v8, usp_read_u64(&cursor)))
                return at + header_size;
        }
    }
    return 0;
}

static const struct usp_v8_function *function_in(struct usp_v8 *v8, uint64_t array, int32_t index)
{
    uint64_t shared = usp_v8_item(v8, array, index);
    if (usp_v8_type(v8, shared) == v8->layout.shared_wrapper_type)
        shared = usp_v8_field(v8, shared, WRAPPED_SHARED);
    return usp_v8_function_at(v8, shared);
}

static void read_inlinings(struct usp_v8 *v8, uint64_t data, struct usp_v8_code *code)
{
    const struct usp_v8_layout *layout = &v8->layout;
    uint64_t literals = usp_v8_item(v8, data, layout->literals_index);
    uint8_t *bytes =
        usp_v8_bytes(v8, usp_v8_item(v8, data, layout->inlinings_index), layout->array_data);
    struct usp_cursor cursor = usp_cursor_over((struct usp_bytes){bytes, arrlenu(bytes)});
    while (usp_cursor_left(&cursor) && arrlenu(code->inlinings) < MOST_INLININGS) {
        struct usp_v8_inlining inlining = {code->function,
                                           usp_v8_position_from(usp_read_u64(&cursor))};
        int32_t literal = (int32_t)usp_read_u64(&cursor);
        if (literal >= 0)
            inlining.function = function_in(v8, literals, literal);
        arrput(code->inlinings, inlining);
    }
    arrfree(bytes);
}

static bool code_holds(const struct usp_v8_code *code, const struct usp_v8_position *position)
{
    if (position->inlining == USP_V8_NO_POSITION)
        return usp_v8_function_holds(code->function, position->script_offset);
    return (size_t)position->inlining < arrlenu(code->inlinings) &&
           usp_v8_function_holds(code->inlinings[position->inlining].function,
                                 position->script_offset);
}

/* Whether the positions lie within the code, and within the functions that they name. */
static bool is_consistent(const struct usp_v8_code *code)
{
    USP_EACH (position, code->positions)
        if (position->start > code->addresses.end - code->addresses.start ||
            !code_holds(code, position))
            return false;
    USP_EACH (inlining, code->inlinings)
        if (!code_holds(code, &inlining->call))
            return false;
    return true;
}

static void release(struct usp_v8_code *code)
{
    arrfree(code->positions);
    arrfree(code->inlinings);
}

static void read_tables(struct usp_v8 *v8, const struct header *header, struct usp_v8_code *code)
{
    const struct usp_v8_layout *layout = &v8->layout;
    int64_t kind =
        (int64_t)(field_of(header, layout->code_flags, 4) & (uint32_t)layout->code_kind_mask);
    int64_t tier = kind - layout->baseline_kind + USP_V8_BASELINE;
    uint64_t data = field_of(header, layout->code_data, USP_V8_WORD);
    uint64_t table = field_of(header, layout->code_positions, USP_V8_WORD);
    code->is_regular_expression = kind && kind == layout->release.regular_expression_kind;
    code->tier = tier > 0 && tier <= USP_V8_TURBOFAN ? (uint8_t)tier : USP_V8_STUB;
    if (code->tier == USP_V8_BASELINE) {
        code->bytecode = usp_v8_bytecode_in(v8, data);
        code->positions = usp_v8_baseline_positions(v8, table, code->bytecode);
    } else if (code->tier) {
        code->function = function_in(v8, data, layout->shared_index);
    }
    if (code->function && code->tier == USP_V8_TURBOFAN) {
        code->positions = usp_v8_positions(v8, table, layout->release.position_flag_bits);
        read_inlinings(v8, data, code);
        usp_v8_add_turbofan_exits(v8, data, code);
        if (!layout->is_known && !is_consistent(code))
            release(code);
    } else if (code->function && layout->release.has_known_maglev) {
        usp_v8_read_maglev(v8, data, code);
    }
    v8->kept_size += sizeof *code + arrlenu(code->positions) * sizeof *code->positions +
                     arrlenu(code->inlinings) * sizeof *code->inlinings;
}

/* Drops the cached code in the range. Returns the index at which new code there belongs. */
static size_t drop_overlapping(struct usp_v8 *v8, struct usp_range addresses)
{
    size_t end =
        usp_count_up_to(v8->codes, arrlenu(v8->codes), sizeof *v8->codes, addresses.end - 1);
    size_t first = end;
    while (first && v8->codes[first - 1].addresses.end > addresses.start)
        release(&v8->codes[--first]);
    if (first < end)
        arrdeln(v8->codes, first, end - first);
    return first;
}

static struct usp_v8_code *read_code(struct usp_v8 *v8, uint64_t address)
{
    uint64_t start = search_back(v8, address);
    struct header header = start ? header_of(v8, start) : (struct header){0};
    struct usp_v8_code code = {
        .addresses = {start, start + field_of(&header, v8->layout.code_size, sizeof(int32_t))},
        .hash = header.hash,
        .found_ns = usp_now_ns(),
    };
    if (!header.hash || !usp_range_holds(code.addresses, address))
        return NULL;
    read_tables(v8, &header, &code);
    code.checked_ns = usp_now_ns();
    if (header_of(v8, start).hash != code.hash) {
        release(&code);
        return NULL;
    }
    size_t index = drop_overlapping(v8, code.addresses);
    arrins(v8->codes, index, code);
    return &v8->codes[index];
}

/* Remembers failed searches, because WebAssembly's code has no header and takes long to search. */
static struct usp_v8_code *seek_code(struct usp_v8 *v8, uint64_t address, uint64_t time_ns)
{
    uint64_t miss_ns = hmget(v8->misses, address);
    if (miss_ns && time_ns < miss_ns + MISS_LIFE_NS)
        return NULL;
    struct usp_v8_code *code = read_code(v8, address);
    if (!code) {
        hmput(v8->misses, address, usp_now_ns());
        v8->kept_size += sizeof *v8->misses;
    }
    return code;
}

struct usp_v8_code *usp_v8_code_at(struct usp_v8 *v8, uint64_t address, uint64_t time_ns)
{
    if (v8->standing == USP_V8_REFUSED)
        return NULL;
    struct usp_v8_code *known = USP_FLOOR(v8->codes, address);
    if (!known || !usp_range_holds(known->addresses, address))
        return seek_code(v8, address, time_ns);
    if (known->checked_ns < time_ns && !known->has_gone) {
        uint64_t now_ns = usp_now_ns();
        known->has_gone = header_of(v8, known->addresses.start).hash != known->hash;
        known->checked_ns = known->has_gone ? known->checked_ns : now_ns;
    }
    return known->checked_ns >= time_ns ? known : seek_code(v8, address, time_ns) ?: known;
}

void usp_v8_codes_drop(struct usp_v8 *v8)
{
    USP_EACH (code, v8->codes)
        release(code);
    arrfree(v8->codes);
    hmfree(v8->misses);
}
