/* A64 instructions, by the groups of the Arm Architecture Reference Manual, chapter C4. */
#include "arch/aarch64.h"
#include "arch/encoding.h"
#include "arch/instruction.h"
#include "base/cursor.h"

enum {
    LENGTH = 4,
    WORD = 8,
    NOP = (int)0xd503201f,
};

/* In most places 31 means the zero register; in the rest, SP. */
static unsigned unless_zero(unsigned number)
{
    return number == USP_AARCH64_SP ? USP_NO_REGISTER : number;
}

static void clobber(unsigned number, struct usp_instruction *out)
{
    if (number != USP_NO_REGISTER)
        out->clobbered |= 1U << number;
}

static void describe_immediate(uint32_t word, struct usp_instruction *out)
{
    enum {
        ADD_OR_SUBTRACT = 2,
        ADD_WITH_TAG = 3,
        LOGICAL = 4,
        MOVE_WIDE = 5,
        MOVZ = 2,
        ANDS = 3
    };
    unsigned group = usp_field(word, 25, 23);
    unsigned operation = usp_field(word, 30, 29);
    unsigned to = usp_field(word, 4, 0);
    bool may_be_sp = ((group == ADD_OR_SUBTRACT || group == ADD_WITH_TAG) && !usp_flag(word, 29)) ||
                     (group == LOGICAL && operation != ANDS);
    to = may_be_sp ? to : unless_zero(to);
    clobber(to, out);
    if (group == ADD_OR_SUBTRACT && usp_flag(word, 31)) {
        int64_t amount = (int64_t)usp_field(word, 21, 10) << 12 * usp_flag(word, 22);
        usp_instruction_add(out, USP_OP_SET, to, usp_field(word, 9, 5),
                            usp_flag(word, 30) ? -amount : amount);
    } else if (group == MOVE_WIDE && operation == MOVZ && !usp_flag(word, 22)) {
        usp_instruction_add(out, USP_OP_CONSTANT, to, 0,
                            (int64_t)usp_field(word, 20, 5) << 16 * usp_flag(word, 21));
    }
}

static void describe_register_form(uint32_t word, struct usp_instruction *out)
{
    unsigned to = usp_field(word, 4, 0);
    unsigned first = usp_field(word, 9, 5);
    unsigned second = unless_zero(usp_field(word, 20, 16));
    bool is_extended = (word & 0x1fe00000) == 0x0b200000;
    bool is_whole = is_extended && usp_flag(word, 31) && usp_field(word, 14, 10) == 0x18; /* uxtx */
    if ((word & 0x1fe00000) == 0x1a400000) /* ccmp keeps flags where others have a register */
        return;
    clobber(is_extended && !usp_flag(word, 29) ? to : unless_zero(to), out);
    if ((word & 0xffe0ffe0) == 0xaa0003e0) /* mov */
        usp_instruction_add(out, second == USP_NO_REGISTER ? USP_OP_CONSTANT : USP_OP_SET,
                            unless_zero(to), second == USP_NO_REGISTER ? 0 : second, 0);
    else if (is_whole && usp_field(word, 30, 29) == 3 && to == USP_AARCH64_SP)
        usp_instruction_add(out, USP_OP_COMPARE, first, second, 0);
    else if (is_whole && !usp_flag(word, 29) && to == USP_AARCH64_SP && first == to)
        usp_instruction_add(out, USP_OP_ADD, to, second, usp_flag(word, 30) ? -1 : 1);
}

struct access {
    unsigned registers[2]; /* general ones; else USP_NO_REGISTER */
    unsigned count;
    unsigned base;
    bool loads;
    bool is_whole; /* of 64-bit general registers */
    int64_t offset;
    int64_t writeback;
};

static void describe_access(const struct access *access, struct usp_instruction *out)
{
    for (unsigned step = 0; step < access->count; step++) {
        /* The base is loaded last. */
        unsigned i = access->registers[0] == access->base ? access->count - 1 - step : step;
        if (access->loads)
            clobber(access->registers[i], out);
        if (access->is_whole)
            usp_instruction_add(out, access->loads ? USP_OP_LOAD : USP_OP_STORE,
                                access->registers[i], access->base, access->offset + WORD * i);
    }
    if (access->writeback)
        usp_instruction_add(out, USP_OP_SET, access->base, access->base, access->writeback);
}

enum indexing {
    POST_INDEXED = 1,
    PRE_INDEXED = 3
};

static void index_by(unsigned indexing, int64_t offset, struct access *access)
{
    access->offset = indexing == POST_INDEXED ? 0 : offset;
    access->writeback = indexing == POST_INDEXED || indexing == PRE_INDEXED ? offset : 0;
}

static void describe_pair(uint32_t word, struct access *access)
{
    unsigned kind = usp_field(word, 31, 30);
    bool is_vector = usp_flag(word, 26);
    access->count = is_vector ? 0 : 2;
    access->registers[1] = unless_zero(usp_field(word, 14, 10));
    access->loads = usp_flag(word, 22);
    access->is_whole = kind == 2;
    int size = is_vector ? 4 << kind : kind == 2 ? 8 : 4;
    index_by(usp_field(word, 24, 23), usp_signed_field(word, 21, 15) * size, access);
}

static void describe_single(uint32_t word, struct access *access)
{
    bool is_64_bit = usp_field(word, 31, 30) == 3;
    bool is_atomic = !usp_flag(word, 24) && usp_flag(word, 21) && !usp_field(word, 11, 10);
    bool is_prefetch = is_64_bit && usp_flag(word, 23) && !is_atomic;
    access->count = !usp_flag(word, 26) && !is_prefetch;
    access->loads = usp_field(word, 23, 22) || is_atomic;
    access->is_whole = is_64_bit && (usp_flag(word, 24) || !usp_flag(word, 21));
    if (usp_flag(word, 24))
        access->offset = (int64_t)usp_field(word, 21, 10) * WORD;
    else if (!usp_flag(word, 21))
        index_by(usp_field(word, 11, 10), usp_signed_field(word, 20, 12), access);
}

static void describe_exclusive(uint32_t word, struct usp_instruction *out)
{
    bool is_swap = usp_flag(word, 21) && (usp_flag(word, 23) || !usp_flag(word, 31));
    bool is_exclusive = !usp_flag(word, 23) && !is_swap;
    bool loads = usp_flag(word, 22) && !is_swap;
    out->loads_exclusive = is_exclusive && loads;
    out->stores_exclusive = is_exclusive && !loads;
    clobber(unless_zero(loads ? usp_field(word, 4, 0) : usp_field(word, 20, 16)), out);
    if (loads)
        clobber(unless_zero(usp_field(word, 14, 10)), out);
}

static void describe_memory(uint32_t word, struct usp_instruction *out)
{
    enum {
        EXCLUSIVE_OR_STRUCTURE,
        LITERAL,
        PAIR,
        SINGLE
    };
    struct access access = {.registers = {unless_zero(usp_field(word, 4, 0))},
                            .base = usp_field(word, 9, 5)};
    unsigned group = usp_field(word, 29, 28);
    bool is_vector = usp_flag(word, 26);
    if (group == PAIR)
        describe_pair(word, &access);
    else if (group == SINGLE)
        describe_single(word, &access);
    else if (group == LITERAL && !is_vector && !usp_flag(word, 24) && usp_field(word, 31, 30) != 3)
        clobber(access.registers[0], out);
    else if (group == EXCLUSIVE_OR_STRUCTURE && !is_vector)
        describe_exclusive(word, out);
    else if (group == EXCLUSIVE_OR_STRUCTURE && usp_flag(word, 23)) /* post-indexed */
        clobber(access.base, out);
    describe_access(&access, out);
}

static void describe_register_branch(uint32_t word, struct usp_instruction *out)
{
    enum {
        BR,
        BLR,
        RET
    };
    unsigned kind = usp_field(word, 23, 21);
    /* retaa and retab name no register. */
    unsigned target = kind == RET && usp_flag(word, 11) ? USP_X30 : usp_field(word, 9, 5);
    out->target_register = (uint8_t)unless_zero(target);
    out->flow = kind == BLR                        ? USP_FLOW_CALL
                : kind > RET                       ? USP_FLOW_STOP
                : kind == RET || target == USP_X30 ? USP_FLOW_RETURN
                                                   : USP_FLOW_JUMP;
    /* The ABI sets these two aside for stubs. */
    out->through_fixed_slot = kind == BR && (target == USP_X16 || target == USP_X17);
}

static void describe_control(uint32_t word, uint64_t address, struct usp_instruction *out)
{
    enum {
        EQUAL,
        UNEQUAL
    };
    if ((word & 0x7c000000) == 0x14000000) {
        out->flow = usp_flag(word, 31) ? USP_FLOW_CALL : USP_FLOW_JUMP;
        out->target = address + (uint64_t)(usp_signed_field(word, 25, 0) * LENGTH);
    } else if ((word & 0x7c000000) == 0x34000000 || (word & 0xff000000) == 0x54000000) {
        bool has_condition = usp_field(word, 31, 24) == 0x54;
        bool tests_bit = usp_flag(word, 25);
        unsigned condition = has_condition ? usp_field(word, 3, 0) : usp_flag(word, 24);
        out->flow = USP_FLOW_BRANCH;
        out->target = address + (uint64_t)(usp_signed_field(word, tests_bit ? 18 : 23, 5) * LENGTH);
        out->taken_if_equal = !tests_bit && condition == EQUAL;
        out->taken_if_unequal = !tests_bit && condition == UNEQUAL;
    } else if ((word & 0xfe000000) == 0xd6000000) {
        describe_register_branch(word, out);
    } else if ((word & 0xffe0001f) == 0xd4000001) {
        out->flow = USP_FLOW_SYSTEM_CALL;
        clobber(USP_X0, out);
    } else if ((word & 0xffc00000) != 0xd5000000) {
        out->flow = USP_FLOW_STOP;
    } else if (usp_flag(word, 21)) { /* mrs. Signing leaves x30 the return address. */
        clobber(unless_zero(usp_field(word, 4, 0)), out);
    }
}

/* Few of these write a general register. */
static void describe_vector(uint32_t word, struct usp_instruction *out)
{
    unsigned to = usp_field(word, 4, 0);
    bool converts = (word & 0x5f20fc00) == 0x1e200000 && usp_field(word, 18, 17) != 1 &&
                    usp_field(word, 18, 16) != 7;
    bool takes_lane = (word & 0xbfe0ec00) == 0x0e002c00;
    bool counts_lanes = (word & 0xff20e000) == 0x0420e000 || (word & 0xfffff800) == 0x04bf5000;
    if ((word & 0xffa0f800) == 0x04205000) /* addvl and addpl */
        clobber(to, out);
    else if (converts || takes_lane || counts_lanes)
        clobber(unless_zero(to), out);
}

void usp_aarch64_decode(struct usp_bytes code, uint64_t address, struct usp_instruction *out)
{
    struct usp_cursor cursor = usp_cursor_over(code);
    uint32_t word = address % LENGTH ? 0 : usp_read_u32(&cursor);
    *out = (struct usp_instruction){
        .length = (uint8_t)USP_MAX(USP_MIN(LENGTH - address % LENGTH, code.size), 1),
        .target_register = USP_NO_REGISTER,
        .is_padding = code.size && (!word || word == (uint32_t)NOP),
    };
    if (!usp_field(word, 28, 25))
        out->flow = usp_flag(word, 31) ? USP_FLOW_NEXT : USP_FLOW_STOP;
    else if (usp_field(word, 28, 26) == 4)
        describe_immediate(word, out);
    else if (usp_field(word, 28, 26) == 5)
        describe_control(word, address, out);
    else if (usp_flag(word, 27) && !usp_flag(word, 25))
        describe_memory(word, out);
    else if (usp_field(word, 27, 25) == 5)
        describe_register_form(word, out);
    else
        describe_vector(word, out);
}
