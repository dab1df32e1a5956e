/* See Ruby's symbol.c, and rb_symbols_t in symbol.h. */
#include "runtime/ruby/ids.h"

#include "base/cursor.h"
#include "runtime/ruby/capture.h"

enum {
    IDS_A_BLOCK = 512,
    WORDS_AN_ID = 2, /* its name and its symbol */
    MOST_IDS = 1 << 26,
    LARGEST_DATA = 16 << 20,
};

struct symbols {
    uint64_t last_serial;
    uint64_t by_name;
    uint64_t blocks;
};

static uint64_t item_of(struct usp_capturer *capturer, uint64_t array, uint64_t index)
{
    struct usp_range items = usp_ruby_items(capturer, array);
    uint64_t address = items.start + index * USP_RUBY_WORD;
    return usp_range_holds(items, address) ? usp_peek(capturer, address) : 0;
}

struct usp_range usp_ruby_id_name(struct usp_capturer *capturer, uint64_t ids, uint64_t id)
{
    uint64_t serial =
        id > capturer->config.ruby.layout.last_operator_id ? id >> USP_RUBY_ID_SHIFT : id;
    uint64_t block = item_of(capturer, usp_peek(capturer, ids), serial / IDS_A_BLOCK);
    return usp_ruby_text(capturer, item_of(capturer, block, serial % IDS_A_BLOCK * WORDS_AN_ID));
}

/* Tests a candidate table. The id of a one-character operator is that character. */
static bool names_operator(struct usp_capturer *capturer, uint64_t ids, char sign)
{
    struct usp_range name = usp_ruby_id_name(capturer, ids, (uint64_t)sign);
    return name.end - name.start == 1 && (char)usp_peek(capturer, name.start) == sign;
}

static uint64_t search(struct usp_capturer *capturer, struct usp_bytes data, uint64_t address)
{
    for (size_t at = -address % USP_RUBY_WORD; at < data.size; at += USP_RUBY_WORD) {
        struct usp_cursor cursor = usp_cursor_at(data, at);
        struct symbols symbols;
        usp_read_into(&cursor, sizeof symbols, &symbols);
        uint64_t ids = address + at + offsetof(struct symbols, blocks);
        if (symbols.last_serial > IDS_A_BLOCK && symbols.last_serial < MOST_IDS &&
            symbols.by_name && symbols.blocks && names_operator(capturer, ids, '+') &&
            names_operator(capturer, ids, '%'))
            return ids;
    }
    return 0;
}

uint64_t usp_ruby_find_ids(const struct usp_runtime *runtime, struct usp_capturer *capturer)
{
    /* The variable has an initialiser, so it is in the file-backed part of the last segment. */
    const struct usp_segment *segment = &arrlast(runtime->file->module->object->segments);
    uint64_t start = runtime->bias + segment->addresses.start;
    struct usp_bytes data = usp_remote_copy(
        &runtime->remote, (struct usp_range){start, start + segment->bytes.size}, LARGEST_DATA);
    uint64_t ids = search(capturer, data, start);
    free((void *)data.data);
    return ids;
}
