/* Runs an entry's instructions, which undo the prologue (EHABI, section 10.3). */
#include "arch/arm.h"
#include "base/cursor.h"
#include "cfi/exidx.h"

enum {
    WORD = 4,
    FINISH = 0xb0,
    LARGEST_FRAME = 1 << 30,
    LONGEST_PROGRAM = 3 + WORD * UINT8_MAX,
};

struct machine {
    struct usp_cursor code;
    /* The virtual SP is this register plus the offset. */
    unsigned base;
    int64_t offset;
    uint32_t popped;
    int64_t slots[USP_ARM_REGISTERS]; /* offsets likewise */
    bool gave_up;
};

static void pop(struct machine *machine, uint32_t list)
{
    USP_EACH_BIT (number, list) {
        machine->slots[number] = machine->offset;
        machine->offset += WORD;
    }
    machine->popped |= list;
}

/* Floating-point and iWMMXt registers matter only for their room. */
static bool run_coprocessor_instruction(struct machine *machine, uint8_t opcode)
{
    bool has_operand = opcode == 0xb3 || (opcode >= 0xc6 && opcode <= 0xc9);
    uint8_t operand = has_operand ? usp_read_u8(&machine->code) : opcode & 7;
    if (opcode == 0xc7)
        machine->offset += WORD * __builtin_popcount(operand);
    else if (opcode != 0xb4 && opcode != 0xb5) /* these two are about signed return addresses */
        machine->offset += 2 * WORD * ((operand & 0xf) + 1) + (opcode < 0xc0 ? WORD : 0);
    return opcode != 0xb6 && opcode != 0xb7 && (opcode <= 0xc9 || (opcode & 0xf8) == 0xd0);
}

/* False for an instruction that EHABI keeps spare. */
static bool run_instruction(struct machine *machine, uint8_t opcode)
{
    uint32_t list;
    switch (opcode) {
    case 0x00 ... 0x7f:
        machine->offset += (opcode & 0x40 ? -WORD : WORD) * ((opcode & 0x3f) + 1);
        return true;
    case 0x80 ... 0x8f:
        list = (uint32_t)(opcode & 0xf) << 12 | (uint32_t)usp_read_u8(&machine->code) << 4;
        machine->gave_up |= !list;
        pop(machine, list);
        return true;
    case 0x90 ... 0x9f:
        machine->gave_up |= machine->popped != 0;
        machine->base = opcode & 0xf;
        machine->offset = 0;
        return machine->base != USP_ARM_SP && machine->base != USP_ARM_PC;
    case 0xa0 ... 0xaf:
        pop(machine,
            ((2U << (opcode & 7)) - 1) << USP_ARM_R4 | (opcode & 8 ? 1U << USP_ARM_LR : 0));
        return true;
    case 0xb1:
        list = usp_read_u8(&machine->code);
        pop(machine, list);
        return list && list <= 0xf;
    case 0xb2: {
        uint64_t words = usp_read_uleb(&machine->code);
        machine->offset += 0x204 + WORD * (int64_t)USP_MIN(words, LARGEST_FRAME);
        return true;
    }
    default:
        return run_coprocessor_instruction(machine, opcode);
    }
}

/* The instructions are packed into words from the top down. Returns their size, or 0. */
static size_t read_program(const struct usp_object *object, uint64_t entry,
                           uint8_t program[LONGEST_PROGRAM])
{
    struct usp_cursor words = usp_cursor_over(usp_object_fetch_at(object, entry + WORD, WORD));
    uint32_t word = usp_read_u32(&words);
    bool is_inline = word >> 31;
    if (!is_inline) {
        words = usp_cursor_over(usp_object_fetch_at(object, usp_exidx_target(entry + WORD, word),
                                                    2 * WORD + LONGEST_PROGRAM));
        word = usp_read_u32(&words);
    }
    unsigned personality = word >> 24; /* one of three short ones, or else an address */
    if (personality > (is_inline ? 0x80 : 0x82))
        return 0;
    if (personality < 0x80)
        word = usp_read_u32(&words);
    int left = personality <= 0x80 ? 3 : 2;
    unsigned more = personality == 0x80 ? 0 : word >> 8 * left & 0xff;
    size_t size = 0;
    for (unsigned i = 0; i <= more; i++, left = WORD) {
        word = i ? usp_read_u32(&words) : word;
        while (left-- > 0)
            program[size++] = (uint8_t)(word >> 8 * left);
    }
    return words.failed ? 0 : size;
}

static void write_row(const struct machine *machine, struct usp_row *row)
{
    row->rules.cfa = usp_cfa_from(machine->base, machine->offset);
    USP_EACH_BIT (number, machine->popped)
        row->rules.registers[number] =
            usp_saved_at((int32_t)(machine->slots[number] - machine->offset));
    row->ra = machine->popped & USP_BIT(USP_ARM_PC) ? USP_ARM_PC : USP_ARM_LR;
    row->signal_frame = machine->popped == USP_BIT(USP_ARM_REGISTERS) - 1;
}

const char *usp_exidx_row(const struct usp_object *object, uint64_t entry, struct usp_row *row)
{
    uint8_t program[LONGEST_PROGRAM];
    size_t size = read_program(object, entry, program);
    struct machine machine = {usp_cursor_over((struct usp_bytes){program, size}),
                              .base = USP_ARM_SP};
    *row = (struct usp_row){.via = USP_VIA_EXIDX};
    if (!size)
        return "an entry points outside the file, or has an unknown personality";
    for (uint8_t opcode;
         usp_cursor_left(&machine.code) && (opcode = usp_read_u8(&machine.code)) != FINISH;) {
        if (!run_instruction(&machine, opcode) || machine.code.failed)
            return "an instruction is unknown, or cut short";
        if (machine.offset > LARGEST_FRAME)
            return "a frame is larger than 1 GB";
    }
    if (!machine.gave_up)
        write_row(&machine, row);
    return NULL;
}
