/*
 * An iseq has an array of instruction infos, each with a line. A bit vector has one bit for each
 * word of bytecode, which is set where a new info starts. Counting the bits up to a word therefore
 * gives its info. See succ_index_table in Ruby's iseq.c.
 */
#include "runtime/ruby/lines.h"

enum {
    /* For the first words, the table stores the counts themselves. */
    IMMEDIATE_WORDS = 54,
    IMMEDIATES_PER_WORD = 9,
    IMMEDIATE_BITS = 7,
    IMMEDIATE_SIZE = IMMEDIATE_WORDS / IMMEDIATES_PER_WORD * sizeof(uint64_t),
    BLOCK_WORDS = 512,
    PART_WORDS = 64,
    PART_COUNT_BITS = 9,
};

struct block {
    uint32_t count_before;
    uint64_t counts_before_parts; /* for each part except the first */
    uint64_t parts[BLOCK_WORDS / PART_WORDS];
};

static uint64_t count_starts_up_to(struct usp_capturer *capturer, uint64_t index, uint64_t word)
{
    if (word < IMMEDIATE_WORDS) {
        uint64_t counts = usp_peek(capturer, index + word / IMMEDIATES_PER_WORD * sizeof counts);
        return (counts >> word % IMMEDIATES_PER_WORD * IMMEDIATE_BITS) % USP_BIT(IMMEDIATE_BITS);
    }
    word -= IMMEDIATE_WORDS;
    struct block block;
    if (!usp_capturer_fetch(capturer, index + IMMEDIATE_SIZE + word / BLOCK_WORDS * sizeof block,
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
    /* The PC already points past the instruction that is running. */
    uint64_t number =
        count > 1 ? count_starts_up_to(capturer, index, position - !!position) : count;
    int32_t line = 0;
    if (number && number <= count)
        usp_capturer_fetch(
            capturer, usp_viewed(capturer, layout->body_infos) + (number - 1) * layout->info_size,
            sizeof line, &line);
    return (uint32_t)USP_MAX(line, 0);
}
