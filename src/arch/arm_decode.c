/* A32 instructions: Arm Architecture Reference Manual for ARMv7, chapter A5. */
#include "arch/arm.h"
#include "arch/encoding.h"
#include "base/cursor.h"

enum {
    LENGTH = 4,
    PC_DISTANCE = 8, /* the PC reads as two instructions ahead */
};

enum condition {
    EQUAL,
    UNEQUAL,
    ALWAYS = 14,
    UNCONDITIONAL,
};

void usp_arm_clobber(unsigned number, struct usp_instruction *out)
{
    if (number == USP_ARM_PC)
        out->flow = USP_FLOW_JUMP;
    else if (number != USP_NO_REGISTER)
        out->clobbered |= 1U << number;
}

void usp_arm_describe_set(unsigned to, unsigned from, int64_t offset, struct usp_instruction *out)
{
    usp_arm_clobber(to, out);
    if (to == USP_ARM_PC && !offset)
        usp_arm_describe_exchange(from, false, out);
    else if (to != USP_ARM_PC && from != USP_ARM_PC)
        usp_instruction_add(out, USP_OP_SET, to, from, offset);
}

void usp_arm_describe_exchange(unsigned number, bool links, struct usp_instruction *out)
{
    out->flow = links ? USP_FLOW_CALL : number == USP_ARM_LR ? USP_FLOW_RETURN : USP_FLOW_JUMP;
    out->target_register = (uint8_t)number;
    out->through_fixed_slot = !links && number == USP_ARM_IP;
}

void usp_arm_note_data(int64_t distance, size_t size, struct usp_instruction *out)
{
    if (distance >= out->length && distance <= UINT16_MAX) {
        out->data_distance = (uint16_t)distance;
        out->data_size = (uint16_t)size;
    }
}

void usp_arm_describe_words(const struct usp_arm_access *access, unsigned first, unsigned second,
                            struct usp_instruction *out)
{
    int64_t offset = access->adds ? access->offset : -(int64_t)access->offset;
    unsigned base = access->base == USP_ARM_PC ? USP_NO_REGISTER : access->base;
    /* To pop the PC is to pop LR and return. */
    if (access->loads && first == USP_ARM_PC && base == USP_ARM_SP) {
        first = USP_ARM_LR;
        out->flow = USP_FLOW_RETURN;
    }
    out->through_fixed_slot = access->loads && first == USP_ARM_PC;
    const unsigned registers[] = {first, second};
    for (int step = 0; step < 2; step++) {
        int i = first == base ? 1 - step : step; /* the base is loaded last */
        if (access->loads)
            usp_arm_clobber(registers[i], out);
        if (registers[i] < USP_ARM_PC)
            usp_instruction_add(out, access->loads ? USP_OP_LOAD : USP_OP_STORE, registers[i], base,
                                (access->is_indexed ? offset : 0) + 4 * i);
    }
    if (access->writes_back && base != USP_NO_REGISTER)
        usp_instruction_add(out, USP_OP_SET, base, base, offset);
}

void usp_arm_describe_list(uint32_t word, struct usp_instruction *out)
{
    unsigned base = usp_field(word, 19, 16);
    uint32_t list = usp_field(word, 15, 0);
    bool loads = usp_flag(word, 20);
    bool rises = usp_flag(word, 23);
    int size = 4 * __builtin_popcount(list);
    int lowest = (rises ? 0 : -size) + (usp_flag(word, 24) == rises ? 4 : 0);
    /* setcontext ends so. It is the one return that leaves a value of its choice in LR. */
    if (loads && base == USP_ARM_LR && list == (1U << USP_ARM_LR | 1U << USP_ARM_PC)) {
        out->flow = USP_FLOW_JUMP;
        out->target_register = USP_ARM_PC;
        usp_instruction_add(out, USP_OP_LOAD, USP_ARM_PC, base, lowest + 4);
        return usp_instruction_add(out, USP_OP_LOAD, USP_ARM_LR, base, lowest);
    }
    if (loads && usp_flag(list, USP_ARM_PC)) {
        out->flow = USP_FLOW_RETURN;
        list |= 1U << USP_ARM_LR;
    }
    list &= ~(1U << USP_ARM_PC);
    if (base == USP_ARM_PC || (loads && usp_flag(list, base))) {
        out->clobbered = loads ? list : 0;
        return;
    }
    out->register_list = (uint16_t)list;
    usp_instruction_add(out, loads ? USP_OP_LOAD : USP_OP_STORE, USP_LISTED_REGISTERS, base,
                        lowest);
    if (usp_flag(word, 21))
        usp_instruction_add(out, USP_OP_SET, base, base, rises ? size : -size);
}

void usp_arm_describe_coprocessor(uint32_t word, int pc_distance, struct usp_instruction *out)
{
    unsigned base = usp_field(word, 19, 16);
    unsigned value = usp_field(word, 15, 12);
    int offset = (int)usp_field(word, 7, 0) * (usp_flag(word, 23) ? 4 : -4);
    if (usp_flag(word, 25)) {
        if (!usp_flag(word, 24) && usp_flag(word, 20) && usp_flag(word, 4) && value != USP_ARM_PC)
            usp_arm_clobber(value, out); /* mrc and vmov */
    } else if (usp_field(word, 24, 20) == 5) {
        out->clobbered = (1U << value | 1U << base) & ~(1U << USP_ARM_PC); /* their double forms */
    } else if (base == USP_ARM_PC) {
        usp_arm_note_data(pc_distance + offset, usp_flag(word, 8) ? 8 : 4, out);
    } else if (usp_flag(word, 21)) { /* vpush and vpop */
        usp_instruction_add(out, USP_OP_SET, base, base, offset);
    }
}

static struct usp_arm_access access_of(uint32_t word, uint32_t offset)
{
    return (struct usp_arm_access){
        .base = usp_field(word, 19, 16),
        .offset = (int32_t)offset,
        .adds = usp_flag(word, 23),
        .is_indexed = usp_flag(word, 24),
        .writes_back = !usp_flag(word, 24) || usp_flag(word, 21),
        .loads = usp_flag(word, 20),
    };
}

/* An access to less than a word, or at an offset that is in a register. */
static void describe_other_access(const struct usp_arm_access *access, unsigned value,
                                  struct usp_instruction *out)
{
    if (access->loads)
        usp_arm_clobber(value, out);
    if (access->writes_back)
        usp_arm_clobber(access->base, out);
}

static void describe_single(uint32_t word, struct usp_instruction *out)
{
    struct usp_arm_access access = access_of(word, usp_field(word, 11, 0));
    unsigned value = usp_field(word, 15, 12);
    if (usp_flag(word, 25) || usp_flag(word, 22))
        return describe_other_access(&access, value, out);
    usp_arm_describe_words(&access, value, USP_NO_REGISTER, out);
    if (access.base == USP_ARM_PC)
        usp_arm_note_data(PC_DISTANCE + (access.adds ? access.offset : -access.offset), 4, out);
}

/* Multiplications, exclusives, halfwords and doublewords. */
static void describe_extra(uint32_t word, struct usp_instruction *out)
{
    struct usp_arm_access access =
        access_of(word, usp_field(word, 11, 8) << 4 | usp_field(word, 3, 0));
    unsigned value = usp_field(word, 15, 12);
    if (!usp_field(word, 6, 5)) {
        bool is_exclusive = usp_field(word, 24, 23) == 3 && usp_flag(word, 9);
        out->loads_exclusive = is_exclusive && access.loads;
        out->stores_exclusive = is_exclusive && !access.loads;
        out->clobbered = (usp_flag(word, 24) ? 0 : 1U << access.base) |
                         (usp_field(word, 24, 23) && value != USP_ARM_PC ? 1U << value : 0);
    } else if (!access.loads && usp_flag(word, 6) && usp_flag(word, 22) && value < USP_ARM_LR) {
        access.loads = !usp_flag(word, 5);
        usp_arm_describe_words(&access, value, value + 1, out);
    } else {
        describe_other_access(&access, value, out);
    }
}

static void describe_data(uint32_t word, struct usp_instruction *out)
{
    enum {
        SUB = 2,
        ADD = 4,
        FIRST_TEST = 8,
        LAST_TEST = 11,
        MOV = 13
    };
    unsigned operation = usp_field(word, 24, 21);
    unsigned to = usp_field(word, 15, 12);
    int64_t immediate = (int32_t)usp_rotated_immediate(word);
    bool has_immediate = usp_flag(word, 25);
    if (operation >= FIRST_TEST && operation <= LAST_TEST) {
        if (!usp_flag(word, 20) && to != USP_ARM_PC) /* movw, clz and the like */
            usp_arm_clobber(to, out);
    } else if (operation == MOV && !has_immediate && !usp_field(word, 11, 4)) {
        usp_arm_describe_set(to, usp_field(word, 3, 0), 0, out);
    } else if (has_immediate && (operation == ADD || operation == SUB)) {
        usp_arm_describe_set(to, usp_field(word, 19, 16), operation == ADD ? immediate : -immediate,
                             out);
    } else {
        usp_arm_clobber(to, out);
        /* A linker's stub for a far jump. */
        out->through_fixed_slot = word == 0xe08cf00f || word == 0xe08ff00c;
        out->jumps_ahead = (word & 0x0ffff070) == 0x008ff000 && !out->through_fixed_slot;
        if (operation == MOV && has_immediate && to != USP_ARM_PC)
            usp_instruction_add(out, USP_OP_CONSTANT, to, 0, immediate);
    }
}

static void describe_branch(uint32_t word, uint64_t address, struct usp_instruction *out)
{
    unsigned condition = usp_field(word, 31, 28);
    out->target = (uint32_t)(address + PC_DISTANCE + (uint64_t)(usp_signed_field(word, 23, 0) * 4));
    if (condition == UNCONDITIONAL) /* blx, to Thumb code */
        out->target += 2U * usp_flag(word, 24) + 1;
    out->flow = condition == UNCONDITIONAL || usp_flag(word, 24) ? USP_FLOW_CALL
                : condition == ALWAYS                            ? USP_FLOW_JUMP
                                                                 : USP_FLOW_BRANCH;
    out->is_conditional &= out->flow == USP_FLOW_CALL;
    out->taken_if_equal = condition == EQUAL;
    out->taken_if_unequal = condition == UNEQUAL;
}

static void describe(uint32_t word, uint64_t address, struct usp_instruction *out)
{
    enum {
        DATA,
        DATA_WITH_IMMEDIATE,
        SINGLE,
        SINGLE_OR_MEDIA,
        LIST,
        BRANCH
    };
    unsigned group = usp_field(word, 27, 25);
    if (group == BRANCH)
        describe_branch(word, address, out);
    else if (usp_field(word, 31, 28) == UNCONDITIONAL)
        return;
    else if ((word & 0x0fffffd0) == 0x012fff10)
        usp_arm_describe_exchange(usp_field(word, 3, 0), usp_flag(word, 5), out);
    else if ((word & 0x0ff000f0) == 0x07f000f0 || (word & 0x0ff000f0) == 0x01200070)
        out->flow = USP_FLOW_STOP; /* udf and bkpt */
    else if (group == DATA && usp_flag(word, 7) && usp_flag(word, 4))
        describe_extra(word, out);
    else if (group <= DATA_WITH_IMMEDIATE)
        describe_data(word, out);
    else if (group == SINGLE_OR_MEDIA && usp_flag(word, 4))
        out->clobbered = 1U << usp_field(word, 15, 12) & ~(1U << USP_ARM_PC);
    else if (group <= SINGLE_OR_MEDIA)
        describe_single(word, out);
    else if (group == LIST)
        usp_arm_describe_list(word, out);
    else if (usp_field(word, 27, 24) != 0xf)
        usp_arm_describe_coprocessor(word, PC_DISTANCE, out);
    else
        *out = (struct usp_instruction){
            .length = LENGTH, .flow = USP_FLOW_SYSTEM_CALL, .clobbered = 1U << USP_ARM_R0};
}

void usp_arm_decode(struct usp_bytes code, uint64_t address, struct usp_instruction *out)
{
    if (address & 1)
        return usp_thumb_decode(code, address, out);
    struct usp_cursor cursor = usp_cursor_over(code);
    uint32_t word = address % LENGTH ? 0 : usp_read_u32(&cursor);
    *out = (struct usp_instruction){
        .length = (uint8_t)USP_MAX(USP_MIN(LENGTH - address % LENGTH, code.size), 1),
        .target_register = USP_NO_REGISTER,
        .is_padding = code.size && (!word || word == 0xe320f000 || word == 0xe1a00000),
        .is_conditional = word && usp_field(word, 31, 28) < ALWAYS,
    };
    if (word)
        describe(word, address, out);
    else
        out->flow = USP_FLOW_STOP;
}
