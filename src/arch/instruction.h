/* A machine instruction, reduced to what bears on the stack and on where control goes next. */
#pragma once

#include "arch/arch.h"

enum usp_flow {
    USP_FLOW_NEXT,
    USP_FLOW_CALL,
    USP_FLOW_JUMP,
    USP_FLOW_BRANCH, /* a jump, or the next instruction */
    USP_FLOW_RETURN,
    USP_FLOW_SYSTEM_CALL,
    USP_FLOW_STOP, /* a trap, or no instruction at all */
};

enum usp_operation_kind {
    USP_OP_NONE,
    USP_OP_SET,      /* value = base + offset */
    USP_OP_CONSTANT, /* value = offset */
    USP_OP_LOAD,     /* value = *(base + offset) */
    USP_OP_STORE,    /* *(base + offset) = value, which may be USP_NO_REGISTER */
    USP_OP_COMPARE,  /* value with base, for the branch that comes next */
    USP_OP_ADD,      /* value += base * offset, as for a frame too large for an immediate */
};

/* As the `value` of a first LOAD or STORE: each of `register_list`, at rising addresses. */
enum {
    USP_LISTED_REGISTERS = 0xfe
};

/* `value` and `base` are registers. Only operations on whole words are described. */
struct usp_operation {
    uint8_t kind; /* enum usp_operation_kind */
    uint8_t value;
    uint8_t base;
    int32_t offset;
};

enum {
    USP_MOST_OPERATIONS = 3,
    USP_MOST_SPELLED_OPERATIONS = 16 + USP_MOST_OPERATIONS,
    USP_LONGEST_INSTRUCTION = 15,
    /* The most that a decoder looks at: a Thumb jump, and the table of a switch that follows. */
    USP_DECODING_REACH = 4096 + USP_LONGEST_INSTRUCTION,
};

struct usp_instruction {
    uint64_t target;    /* of a direct call, jump or branch, with its mode bit; else 0 */
    uint32_t clobbered; /* registers that change in ways that `operations` do not describe */
    uint16_t register_list;
    uint16_t released; /* of a return: the bytes of arguments that it pops */
    /* Data among the code, which this reads: its distance from here, and its size or 0. */
    uint16_t data_distance;
    uint16_t data_size;
    uint16_t case_count; /* of a comparison: how many a switch would have that it guards */
    uint8_t case_size;   /* if that is a switch's table, of an entry; else 0 */
    uint8_t length;
    uint8_t flow;            /* enum usp_flow */
    uint8_t target_register; /* of an indirect jump or a return, or USP_NO_REGISTER */
    uint8_t alignment_bits;  /* on x86, how many low bits of SP it clears; else 0 */
    bool is_padding : 1;
    bool through_fixed_slot : 1; /* an indirect jump as in a PLT, which is no switch */
    bool jumps_ahead : 1;        /* ARM's add pc, pc, rN, into the code that starts 8 bytes on */
    bool taken_if_equal : 1;
    bool taken_if_unequal : 1;
    bool only_reads_pc : 1;    /* a call of i386's thunk, which changes just what is `clobbered` */
    bool is_conditional : 1;   /* it may do nothing, though it is no branch */
    bool loads_exclusive : 1;  /* the start and the end of an atomic sequence, */
    bool stores_exclusive : 1; /* which fails if it is interrupted */
    /* In order. A call's push and a return's pop are not among them. */
    struct usp_operation operations[USP_MOST_OPERATIONS];
};

/* Whether the next in memory may be the next to run. */
static inline bool usp_instruction_goes_on(const struct usp_instruction *instruction)
{
    return instruction->flow != USP_FLOW_JUMP && instruction->flow != USP_FLOW_RETURN &&
           instruction->flow != USP_FLOW_STOP;
}

/* The registers that it may change in ways that its operations do not describe. */
static inline uint64_t usp_instruction_clobbers(const struct usp_arch *arch,
                                                const struct usp_instruction *instruction)
{
    return instruction->flow == USP_FLOW_CALL && !instruction->only_reads_pc
               ? usp_volatile_registers(arch)
               : instruction->clobbered;
}

/* Those, and the `value` of each operation that is no store. A list of registers is left out. */
uint64_t usp_instruction_may_write(const struct usp_arch *arch,
                                   const struct usp_instruction *instruction);

/* For decoders. Leaves out what cannot be described; a register that it sets is not clobbered. */
void usp_instruction_add(struct usp_instruction *instruction, enum usp_operation_kind kind,
                         unsigned value, unsigned base, int64_t offset);

/* The operations one by one, with a list of registers spelled out. Returns their number. */
size_t usp_instruction_spell(const struct usp_instruction *instruction,
                             struct usp_operation operations[USP_MOST_SPELLED_OPERATIONS]);

/* Decodes for one who follows the flow, which goes on past an exit that is only conditional. */
void usp_decode_for_flow(const struct usp_arch *arch, struct usp_bytes code, uint64_t address,
                         struct usp_instruction *instruction);

/* Whether SP gets a value that comes from neither SP nor FP. */
bool usp_instruction_switches_stack(const struct usp_arch *arch,
                                    const struct usp_instruction *instruction);

/* The code that a signal handler returns to. */
struct usp_trampoline {
    size_t size;            /* of the part that the offset holds for; 0 if it is no trampoline */
    int32_t context_offset; /* of the struct sigcontext, from SP */
};

/* A quick test, which spares most calls of the next. */
bool usp_may_start_trampoline(const struct usp_arch *arch, const struct usp_instruction *first);
struct usp_trampoline usp_signal_trampoline(const struct usp_arch *arch, struct usp_bytes code,
                                            uint64_t address);

void usp_x86_64_decode(struct usp_bytes code, uint64_t address,
                       struct usp_instruction *instruction);
void usp_i386_decode(struct usp_bytes code, uint64_t address, struct usp_instruction *instruction);
void usp_aarch64_decode(struct usp_bytes code, uint64_t address,
                        struct usp_instruction *instruction);
