/* Thumb-2 instructions: Arm Architecture Reference Manual for ARMv7, chapter A6. */
#include "arch/arm.h"
#include "arch/encoding.h"
#include "base/cursor.h"

enum {
    PC_DISTANCE = 4,
    EQUAL = 0,
    UNEQUAL = 1,
    NO_CONDITION = 14,
};

struct thumb {
    uint32_t word; /* with the first of two halfwords on top */
    uint64_t address;
    struct usp_cursor rest; /* the code that follows */
};

static bool starts_wide(uint32_t halfword)
{
    return halfword >> 11 >= 0x1d;
}

/* Literals are counted from the PC rounded down to a word. */
static int literal_base(const struct thumb *in)
{
    return PC_DISTANCE - (int)(in->address & 2);
}

static void branch(const struct thumb *in, int64_t offset, unsigned condition,
                   struct usp_instruction *out)
{
    out->flow = condition == NO_CONDITION ? USP_FLOW_JUMP : USP_FLOW_BRANCH;
    out->target = (uint32_t)(in->address + PC_DISTANCE + (uint64_t)offset);
    out->taken_if_equal = condition == EQUAL;
    out->taken_if_unequal = condition == UNEQUAL;
}

/* What `it` makes conditional is as good as branched over. */
static void describe_if_then(const struct thumb *in, struct usp_instruction *out)
{
    struct usp_cursor block = in->rest;
    for (int i = __builtin_ctz(in->word); i < 4; i++)
        if (starts_wide(usp_read_u16(&block)))
            usp_read_u16(&block);
    out->flow = USP_FLOW_BRANCH;
    out->target = in->address + usp_cursor_offset(&block);
}

static void describe_miscellany(const struct thumb *in, struct usp_instruction *out)
{
    enum {
        PUSH_WIDE = (int)0xe92d0000,
        POP_WIDE = (int)0xe8bd0000
    };
    uint32_t word = in->word;
    uint32_t list = usp_field(word, 7, 0);
    if (usp_field(word, 11, 8) == 0)
        usp_arm_describe_set(USP_ARM_SP, USP_ARM_SP,
                             (int)usp_field(word, 6, 0) * (usp_flag(word, 7) ? -4 : 4), out);
    else if (usp_field(word, 11, 9) == 2)
        usp_arm_describe_list((uint32_t)PUSH_WIDE | list | usp_flag(word, 8) << USP_ARM_LR, out);
    else if (usp_field(word, 11, 9) == 6)
        usp_arm_describe_list((uint32_t)POP_WIDE | list | usp_flag(word, 8) << USP_ARM_PC, out);
    else if ((word & 0x0500) == 0x0100) /* cbz and cbnz */
        branch(in, usp_flag(word, 9) << 6 | usp_field(word, 7, 3) << 1, usp_flag(word, 11), out);
    else if (usp_field(word, 10, 8) == 2) /* extensions and reversals */
        usp_arm_clobber(usp_field(word, 2, 0), out);
    else if (usp_field(word, 11, 8) == 0xe) /* bkpt */
        out->flow = USP_FLOW_STOP;
    else if (usp_field(word, 11, 8) == 0xf && usp_field(word, 3, 0))
        describe_if_then(in, out);
}

/* For a large switch gcc writes a bx, and then each case's distance from the table's start. */
static void note_word_table(const struct thumb *in, struct usp_instruction *out)
{
    enum {
        FARTHEST_CASE = 1 << 16,
        LONGEST_TABLE = 4096
    };
    struct usp_cursor table = in->rest;
    usp_skip(&table, in->address & 2 ? 0 : 2);
    size_t start = usp_cursor_offset(&table);
    int64_t size = 0;
    for (int64_t end = LONGEST_TABLE; size < end; size += 4) {
        int64_t distance = usp_read_signed(&table, 4);
        if (!(distance & 1) || distance < -FARTHEST_CASE || distance > FARTHEST_CASE)
            break;
        end = distance > 0 ? USP_MIN(end, distance - 1) : end;
    }
    usp_arm_note_data((int64_t)start, (size_t)size, out);
    out->case_size = size ? 4 : 0;
}

static void describe_register_form(const struct thumb *in, struct usp_instruction *out)
{
    enum {
        ADD = 4,
        CMP,
        MOV,
        BX,
        TESTS = 1 << 8 | 1 << 10 | 1 << 11
    };
    uint32_t word = in->word;
    unsigned group = usp_field(word, 10, 8);
    unsigned to = usp_flag(word, 7) << 3 | usp_field(word, 2, 0);
    unsigned from = usp_field(word, 6, 3);
    if (group < ADD && !usp_flag(TESTS, usp_field(word, 9, 6))) {
        usp_arm_clobber(usp_field(word, 2, 0), out);
    } else if (group == ADD) {
        usp_arm_clobber(to, out);
    } else if (group == MOV) {
        usp_arm_describe_set(to, from, 0, out);
    } else if (group == BX && from == USP_ARM_PC) { /* a stub's way into ARM code */
        out->flow = USP_FLOW_JUMP;
        out->target = (in->address + PC_DISTANCE) & ~UINT64_C(3);
    } else if (group == BX) {
        usp_arm_describe_exchange(from, usp_flag(word, 7), out);
        if (out->flow == USP_FLOW_JUMP)
            note_word_table(in, out);
    }
}

static void describe_word_access(uint32_t word, unsigned value, unsigned base, uint32_t words,
                                 struct usp_instruction *out)
{
    usp_instruction_add(out, usp_flag(word, 11) ? USP_OP_LOAD : USP_OP_STORE, value, base,
                        4 * (int64_t)words);
}

static void describe_narrow(const struct thumb *in, struct usp_instruction *out)
{
    uint32_t word = in->word;
    unsigned low = usp_field(word, 2, 0);
    unsigned middle = usp_field(word, 5, 3);
    unsigned high = usp_field(word, 10, 8);
    int byte = (int)usp_field(word, 7, 0);
    switch (usp_field(word, 15, 8)) {
    case 0x1c ... 0x1f: /* adds and subs with three bits */
        return usp_arm_describe_set(low, middle,
                                    (int)usp_field(word, 8, 6) * (usp_flag(word, 9) ? -1 : 1), out);
    case 0x00 ... 0x1b: /* shifts and sums, and loads of other kinds */
    case 0x56 ... 0x5f:
    case 0x78 ... 0x7f:
    case 0x88 ... 0x8f:
        return usp_arm_clobber(low, out);
    case 0x20 ... 0x27:
        return usp_instruction_add(out, USP_OP_CONSTANT, high, 0, byte);
    case 0x28 ... 0x2f: /* cmp */
        out->case_count = (uint16_t)(byte + 1);
        return;
    case 0x30 ... 0x3f:
        return usp_arm_describe_set(high, high, usp_flag(word, 11) ? -byte : byte, out);
    case 0x40 ... 0x47:
        return describe_register_form(in, out);
    case 0x48 ... 0x4f:
        usp_arm_note_data(literal_base(in) + 4 * byte, 4, out);
        return usp_arm_clobber(high, out);
    case 0x60 ... 0x6f:
        return describe_word_access(word, low, middle, usp_field(word, 10, 6), out);
    case 0x90 ... 0x9f:
        return describe_word_access(word, high, USP_ARM_SP, (uint32_t)byte, out);
    case 0xa0 ... 0xaf:
        return usp_arm_describe_set(high, usp_flag(word, 11) ? USP_ARM_SP : USP_ARM_PC, 4 * byte,
                                    out);
    case 0xb0 ... 0xbf:
        return describe_miscellany(in, out);
    case 0xc0 ... 0xcf: /* stmia and ldmia */
        out->clobbered = 1U << high | (usp_flag(word, 11) ? (uint32_t)byte : 0);
        return;
    case 0xd0 ... 0xdd:
        return branch(in, 2 * usp_signed_field(word, 7, 0), usp_field(word, 11, 8), out);
    case 0xde:
        out->flow = USP_FLOW_STOP;
        return;
    case 0xdf:
        out->flow = USP_FLOW_SYSTEM_CALL;
        return usp_arm_clobber(USP_ARM_R0, out);
    case 0xe0 ... 0xe7:
        return branch(in, 2 * usp_signed_field(word, 10, 0), NO_CONDITION, out);
    default:
        return;
    }
}

/* Doublewords, exclusives and table branches. */
static void describe_dual(const struct thumb *in, struct usp_instruction *out)
{
    uint32_t word = in->word;
    struct usp_arm_access access = {usp_field(word, 19, 16), 4 * (int32_t)usp_field(word, 7, 0),
                                    usp_flag(word, 23),      usp_flag(word, 24),
                                    usp_flag(word, 21),      usp_flag(word, 20)};
    if (access.is_indexed || access.writes_back) {
        usp_arm_describe_words(&access, usp_field(word, 15, 12), usp_field(word, 11, 8), out);
    } else if (access.adds && access.loads && usp_field(word, 7, 5) == 0) {
        out->flow = USP_FLOW_JUMP; /* tbb or tbh, whose table follows */
        out->data_distance = out->length;
        out->case_size = access.base == USP_ARM_PC ? 1 + usp_flag(word, 4) : 0;
    } else {
        bool is_exclusive = !access.adds || usp_flag(word, 6);
        out->loads_exclusive = is_exclusive && access.loads;
        out->stores_exclusive = is_exclusive && !access.loads;
        unsigned written = access.loads  ? usp_field(word, 15, 12)
                           : access.adds ? usp_field(word, 3, 0)
                                         : usp_field(word, 11, 8);
        out->clobbered = 1U << written & ~(1U << USP_ARM_PC);
    }
}

/* ThumbExpandImm, less the patterns that repeat a byte. Returns whether it is not one of those. */
static bool expand_immediate(uint32_t encoded, int64_t *value)
{
    unsigned rotation = usp_field(encoded, 11, 7);
    *value = rotation < 8 ? (int32_t)encoded
                          : (int32_t)((0x80 | usp_field(encoded, 6, 0)) << (32 - rotation));
    return rotation < 2 || rotation >= 8;
}

static void describe_immediate(uint32_t word, struct usp_instruction *out)
{
    /* Bits 25 to 21. The last three take their twelve bits as they are. */
    enum {
        MOV = 0x02,
        ADD = 0x08,
        SUB = 0x0d,
        ADDW = 0x10,
        MOVW = 0x12,
        SUBW = 0x15
    };
    unsigned operation = usp_field(word, 25, 21);
    unsigned to = usp_field(word, 11, 8);
    unsigned from = usp_field(word, 19, 16);
    uint32_t encoded =
        usp_flag(word, 26) << 11 | usp_field(word, 14, 12) << 8 | usp_field(word, 7, 0);
    int64_t value = encoded;
    if (to == USP_ARM_PC) { /* a comparison */
        out->case_count = operation == SUB && encoded <= UINT8_MAX ? (uint16_t)(encoded + 1) : 0;
        return;
    }
    usp_arm_clobber(to, out);
    if (operation < ADDW && !expand_immediate(encoded, &value))
        return;
    if (operation == ADD || operation == ADDW)
        usp_arm_describe_set(to, from, value, out);
    else if (operation == SUB || operation == SUBW)
        usp_arm_describe_set(to, from, -value, out);
    else if (operation == MOVW || (operation == MOV && from == USP_ARM_PC))
        usp_instruction_add(out, USP_OP_CONSTANT, to, 0,
                            operation == MOVW ? from << 12 | encoded : value);
}

static void describe_wide_branch(const struct thumb *in, struct usp_instruction *out)
{
    uint32_t word = in->word;
    uint32_t sign = usp_flag(word, 26);
    uint32_t low = usp_field(word, 10, 0) << 1;
    if (usp_flag(word, 14) || usp_flag(word, 12)) {
        uint32_t offset = sign << 24 | (uint32_t)(usp_flag(word, 13) == sign) << 23 |
                          (uint32_t)(usp_flag(word, 11) == sign) << 22 |
                          usp_field(word, 25, 16) << 12 | low;
        branch(in, usp_signed_field(offset, 24, 0), NO_CONDITION, out);
        out->flow = usp_flag(word, 14) ? USP_FLOW_CALL : USP_FLOW_JUMP;
        if (!usp_flag(word, 12)) /* blx, to ARM code */
            out->target &= ~UINT64_C(3);
    } else if (usp_field(word, 25, 22) < NO_CONDITION) {
        uint32_t offset = sign << 20 | (uint32_t)usp_flag(word, 11) << 19 |
                          (uint32_t)usp_flag(word, 13) << 18 | usp_field(word, 21, 16) << 12 | low;
        branch(in, usp_signed_field(offset, 20, 0), usp_field(word, 25, 22), out);
    } else if (usp_field(word, 26, 20) == 0x7f) { /* udf */
        out->flow = USP_FLOW_STOP;
    }
}

static void describe_single(const struct thumb *in, struct usp_instruction *out)
{
    uint32_t word = in->word;
    unsigned value = usp_field(word, 15, 12);
    struct usp_arm_access access = {.base = usp_field(word, 19, 16),
                                    .offset = (int32_t)usp_field(word, 11, 0),
                                    .adds = usp_flag(word, 23),
                                    .is_indexed = true,
                                    .loads = usp_flag(word, 20)};
    bool has_long_offset = access.adds || access.base == USP_ARM_PC;
    bool has_short_offset = !has_long_offset && usp_flag(word, 11);
    bool is_word = usp_field(word, 22, 21) == 2;
    if (usp_flag(word, 24) && !access.loads) { /* NEON's, which may move their base */
        out->clobbered = usp_field(word, 3, 0) == USP_ARM_PC ? 0 : 1U << access.base;
        return;
    }
    if (has_short_offset)
        access = (struct usp_arm_access){access.base,       (int32_t)usp_field(word, 7, 0),
                                         usp_flag(word, 9), usp_flag(word, 10),
                                         usp_flag(word, 8), access.loads};
    if (is_word && access.base == USP_ARM_PC && access.adds)
        usp_arm_note_data(literal_base(in) + access.offset, 4, out);
    if (is_word && (has_long_offset || has_short_offset))
        return usp_arm_describe_words(&access, value, USP_NO_REGISTER, out);
    if (access.loads && (is_word || value != USP_ARM_PC)) /* else a prefetch */
        usp_arm_clobber(value, out);
    if (access.writes_back)
        usp_arm_describe_set(access.base, access.base, access.adds ? access.offset : -access.offset,
                             out);
}

static void describe_wide(const struct thumb *in, struct usp_instruction *out)
{
    uint32_t word = in->word;
    unsigned to = usp_field(word, 11, 8);
    switch (usp_field(word, 31, 24)) {
    case 0xe8 ... 0xe9:
        return usp_flag(word, 22) ? describe_dual(in, out) : usp_arm_describe_list(word, out);
    case 0xf0 ... 0xf7:
        return usp_flag(word, 15) ? describe_wide_branch(in, out) : describe_immediate(word, out);
    case 0xf8 ... 0xf9:
        return describe_single(in, out);
    case 0xea ... 0xeb: /* arithmetic on registers */
    case 0xfa ... 0xfb:
        out->clobbered = 1U << to;
        if (usp_field(word, 31, 23) == 0x1f7) /* with a result of two words */
            out->clobbered |= 1U << usp_field(word, 15, 12);
        out->clobbered &= ~(1U << USP_ARM_PC);
        if ((word & 0xffeff0f0) == 0xea4f0000)
            usp_arm_describe_set(to, usp_field(word, 3, 0), 0, out);
        return;
    default:
        return usp_arm_describe_coprocessor(word, literal_base(in), out);
    }
}

void usp_thumb_decode(struct usp_bytes code, uint64_t address, struct usp_instruction *out)
{
    struct thumb in = {.address = address, .rest = usp_cursor_over(code)};
    in.word = usp_read_u16(&in.rest);
    bool is_wide = starts_wide(in.word);
    if (is_wide)
        in.word = in.word << 16 | usp_read_u16(&in.rest);
    *out = (struct usp_instruction){.length = is_wide ? 4 : 2, .target_register = USP_NO_REGISTER};
    if (in.rest.failed) {
        out->length = (uint8_t)USP_MAX(code.size, 1);
        out->flow = USP_FLOW_STOP;
    } else if (in.word == 0 || in.word == 0xbf00 || in.word == 0x46c0 || in.word == 0xf3af8000) {
        out->is_padding = true;
    } else if (is_wide) {
        describe_wide(&in, out);
    } else {
        describe_narrow(&in, out);
    }
}
