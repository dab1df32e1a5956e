/* One bit for each word says that a new info starts there. See succ_index_table in Ruby's iseq.c.
 */
#include "runtime/ruby/lines.h"

enum {
    /* The first words have their counts spelled out. */
    SPELLED_WORDS = 54,
    SPELLED_IN_ONE = 9,
    SPELLED_BITS = 7,
    SPELLED_SIZE = SPELLED_WORDS / SPELLED_IN_ONE * sizeof(uint64_t),
    BLOCK_WORDS = 512,
    PART_WORDS = 64,
    PART_COUNT_BITS = 9,
};

struct block {
    uint32_t count_before;
    uint64_t counts_before_parts; /* but the first */
    uint64_t parts[BLOCK_WORDS / PART_WORDS];
};

static uint64_t count_starts_up_to(struct usp_capturer *capturer, uint64_t index, uint64_t word)
{
    if (word < SPELLED_WORDS) {
        uint64_t counts = usp_peek(capturer, index + word / SPELLED_IN_ONE * sizeof counts);
        return (counts >> word % SPELLED_IN_ONE * SPELLED_BITS) % USP_BIT(SPELLED_BITS);
    }
    word -= SPELLED_WORDS;
    struct block block;
    if (!usp_capturer_fetch(capturer, index + SPELLED_SIZE + word / BLOCK_WORDS * sizeof block,
                            sizeof block, &block))
        return 0;
    uint64_t part = word % BLOCK_WORDS / PART_WORDS;
    uint64_t before = part ? block.counts_before_parts >> (part - 1) * PART_COUNT_BITS : 0;
    return block.count_before + before % USP_BIT(PART_COUNT_BITS) +
           (uint64_t)__builtin_popcountll(block.parts[part]
                                          << (PART_WORDS - 1 - word % PART_WORDS));
}

uint32_t usp_ruby_line(struct usp_capturer *capturer, uint32_t position)
{
    const struct usp_ruby_layout *layout = &capturer->config.ruby.layout;
    uint64_t count = (uint32_t)usp_viewed(capturer, layout->body_info_count);
    uint64_t index = usp_viewed(capturer, layout->body_info_index);
    /* The PC has passed the instruction that is running. */
    uint64_t number =
        count > 1 ? count_starts_up_to(capturer, index, position - !!position) : count;
    int32_t line = 0;
    if (number && number <= count)
        usp_capturer_fetch(
            capturer, usp_viewed(capturer, layout->body_infos) + (number - 1) * layout->info_size,
            sizeof line, &line);
    return (uint32_t)USP_MAX(line, 0);
}
