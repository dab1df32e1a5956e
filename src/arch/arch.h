/* What differs between architectures. The target's is a run-time value, never the host's. */
#pragma once

#include "base/common.h"

enum {
    /* Registers go by their DWARF numbers. Higher ones (vectors, flags) never lead to a caller. */
    USP_MAX_REGISTERS = 33,
    USP_NO_REGISTER = 0xff,
};

struct usp_registers {
    uint64_t pc;
    uint64_t known; /* bit n: value[n] holds */
    uint64_t value[USP_MAX_REGISTERS];
};

static inline bool usp_register_known(const struct usp_registers *registers, uint64_t number)
{
    return number < USP_MAX_REGISTERS && (registers->known & USP_BIT(number));
}

static inline void usp_register_set(struct usp_registers *registers, unsigned number,
                                    uint64_t value)
{
    registers->value[number] = value;
    registers->known |= USP_BIT(number);
}

struct usp_instruction;

struct usp_arch {
    const char *name;
    const char *const *uname_machines; /* ends with NULL */
    uint16_t elf_machine;
    uint8_t word_size;

    uint8_t register_count;
    const char *const *register_names;
    uint8_t sp;
    uint8_t fp;
    uint8_t pc;              /* the number by which expressions read the PC */
    uint8_t link_register;   /* USP_NO_REGISTER where a call pushes the return address */
    uint8_t result_register; /* of a function, a system call, or a throw */
    uint64_t callee_saved;

    uint8_t ra;                  /* the number that stands for the return address */
    uint8_t call_alignment;      /* of SP, at a call */
    const uint8_t *call_lengths; /* the likeliest first; ends with 0 */
    struct usp_bytes breakpoint;
    uint8_t breakpoint_advance; /* how far past it the PC is when it has trapped */
    /* Yields an instruction of at least one byte, whatever `code` holds. */
    void (*decode)(struct usp_bytes code, uint64_t address, struct usp_instruction *instruction);

    uint8_t system_call_register;
    int32_t sigreturn_number;
    /* By register: how far above SP it is saved when a signal handler has returned. */
    const uint16_t *signal_context;

    /* The DWARF number of each word of NT_PRSTATUS's registers, as ptrace and cores give them. */
    const uint8_t *status_registers;
    uint8_t status_register_count;
    uint16_t status_size; /* in bytes, which tells a task's architecture */

    /* perf numbers the registers in a third way: this maps its bit positions to DWARF's. */
    const uint8_t *perf_registers;
    uint8_t perf_register_count;
    uint8_t perf_sp;
    uint64_t perf_mask; /* the registers worth sampling */

    /* Whether these user registers may be those of a task that is inside a system call. */
    bool (*may_be_in_system_call)(const struct usp_registers *registers);
};

/* What a call pushes: the return address, unless that is in a register. */
static inline int usp_pushed_by_call(const struct usp_arch *arch)
{
    return arch->link_register == USP_NO_REGISTER ? arch->word_size : 0;
}

/* Those that a call may change. */
static inline uint64_t usp_volatile_registers(const struct usp_arch *arch)
{
    return (USP_BIT(arch->register_count) - 1) & ~arch->callee_saved & ~USP_BIT(arch->sp);
}

extern const struct usp_arch usp_arch_x86_64;

/* Each returns NULL for an architecture that is not supported. */
const struct usp_arch *usp_arch_from_elf(unsigned machine, unsigned word_size);
const struct usp_arch *usp_arch_from_uname(const char *machine);
const struct usp_arch *usp_arch_from_status_size(size_t size);
const struct usp_arch *usp_arch_of_host(void);

void usp_registers_from_status(const struct usp_arch *arch, struct usp_bytes values,
                               struct usp_registers *registers);

/*
 * Reads a perf sample's registers: one 64-bit value for each set bit of `mask`, lowest first.
 * Returns whether the PC was among them.
 */
bool usp_registers_from_perf(const struct usp_arch *arch, uint64_t mask, struct usp_bytes values,
                             struct usp_registers *registers);
