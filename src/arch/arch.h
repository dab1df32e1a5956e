/* What differs between architectures. The target's is a run-time value, never the host's. */
#pragma once

#include "base/common.h"
#include "rule/signal_step.h"

enum {
    /* Registers go by their DWARF numbers. Higher ones (vectors, flags) never lead to a caller...
     */
    USP_MAX_REGISTERS = 33,
    /* ...but for aarch64's vector length, on which the size of a frame can depend. */
    USP_VECTOR_GRANULES = 46,
    USP_NO_REGISTER = 0xff,
};

enum {
    USP_SMALLEST_PAGE = 4096,
    USP_LARGEST_PAGE = 64 << 10,
};

/* Each is the most that any architecture has. */
enum {
    USP_RED_ZONE = 128,          /* below SP, where a leaf's or an epilogue's rules can point */
    USP_LONGEST_SYSTEM_CALL = 4, /* how far the kernel sets the PC back, to restart one */
};

/* Which of arm's two instruction sets a thread is running. */
enum usp_mode {
    USP_MODE_UNKNOWN,
    USP_MODE_ARM,
    USP_MODE_THUMB,
};

struct usp_registers {
    uint64_t pc;
    uint64_t known; /* bit n: value[n] holds */
    uint64_t value[USP_MAX_REGISTERS];
    uint64_t thread_pointer; /* 0 if unknown */
    uint8_t vector_granules; /* SVE's vector length in units of 8 bytes; 0 if unknown */
    uint8_t mode;            /* enum usp_mode */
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

/* For an architecture on which that register keeps a system call's number until it returns. */
static inline bool usp_may_hold_system_call(const struct usp_registers *registers, unsigned number)
{
    enum {
        SYSTEM_CALL_NUMBERS = 1024 /* more than Linux has on arm or aarch64 */
    };
    return !usp_register_known(registers, number) || registers->value[number] < SYSTEM_CALL_NUMBERS;
}

/* A list of DWARF numbers, in the order in which some interface gives the registers. */
struct usp_register_order {
    const uint8_t *numbers; /* USP_NO_REGISTER for one that is of no use */
    size_t count;
};

/* The kernel makes a frame of one kind for handlers with SA_SIGINFO, and maybe another for those
 * without. */
struct usp_signal_frame {
    int32_t sigreturn_number; /* 0 for no such kind */
    int32_t context_offset;   /* of its struct sigcontext, from SP as sigreturn is called */
};

struct usp_instruction;

struct usp_arch {
    const char *name;
    const char *const *uname_machines; /* shell patterns; ends with NULL */
    const struct usp_arch *compat;     /* of the 32-bit tasks under such a kernel, or NULL */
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
    bool has_frame_records;      /* a frame pointer leads to its old value and a return address */
    bool signs_return_addresses;
    bool has_scalable_vectors;
    bool throws_by_overwriting; /* see walk/throw.h */

    /* Set in an address of Thumb code, whether a return address, a symbol's or a jump's. Or 0. */
    uint8_t mode_bit;
    /* The mode bit that the instruction at `offset`, which is at `address`, seems to need. */
    uint8_t (*guess_mode)(struct usp_bytes code, size_t offset, uint64_t address);
    /* Yields an instruction of at least one byte, whatever `code` holds. Takes the mode bit. */
    void (*decode)(struct usp_bytes code, uint64_t address, struct usp_instruction *instruction);
    struct usp_bytes breakpoints[2]; /* by mode bit */
    uint8_t breakpoint_advance;      /* how far past it the PC is when it has trapped */

    uint8_t system_call_register;
    int32_t exit_number; /* of the system call that ends one thread */
    int32_t sigsuspend_number;
    struct usp_signal_frame signal_frames[2];
    const uint16_t *signal_context; /* by register: its offset in struct sigcontext */

    /* The words of NT_PRSTATUS's registers, as ptrace and cores give them. */
    const uint8_t *status_registers;
    uint8_t status_register_count;
    uint8_t status_thread_pointer; /* which word that is; 0 if none */
    uint16_t status_size;          /* in bytes, which tells a task's architecture */

    /* perf numbers the registers in a third way, by their bits in a mask. */
    struct usp_register_order perf_order;
    struct usp_register_order compat_perf_order; /* for a 32-bit task under this kernel */
    uint64_t perf_mask;                          /* the registers worth sampling */

    /* Whether these user registers may be those of a task that is inside a system call. */
    bool (*may_be_in_system_call)(const struct usp_registers *registers);
};

static inline bool usp_has_link_register(const struct usp_arch *arch)
{
    return arch->link_register != USP_NO_REGISTER;
}

/* What a call pushes: the return address, unless that is in a register. */
static inline int usp_pushed_by_call(const struct usp_arch *arch)
{
    return usp_has_link_register(arch) ? 0 : arch->word_size;
}

/* The registers that a function must give back, with the return address. */
static inline uint64_t usp_preserved_registers(const struct usp_arch *arch)
{
    return arch->callee_saved | USP_BIT(arch->ra);
}

/* The registers that a call may change. */
static inline uint64_t usp_volatile_registers(const struct usp_arch *arch)
{
    return (USP_BIT(arch->register_count) - 1) & ~arch->callee_saved & ~USP_BIT(arch->sp);
}

static inline uint64_t usp_without_mode(const struct usp_arch *arch, uint64_t address)
{
    return address & ~(uint64_t)arch->mode_bit;
}

extern const struct usp_arch usp_arch_x86_64;
extern const struct usp_arch usp_arch_i386;
extern const struct usp_arch usp_arch_aarch64;
extern const struct usp_arch usp_arch_arm;

/* Each returns NULL for an architecture that is not supported. */
const struct usp_arch *usp_arch_from_elf(unsigned machine, unsigned word_size);
const struct usp_arch *usp_arch_from_uname(const char *machine);
const struct usp_arch *usp_arch_from_status_size(size_t size);
const struct usp_arch *usp_arch_of_host(void);
const struct usp_arch *usp_arch_of_task(const struct usp_arch *kernel, bool is_32_bit);

/* Of the frame that a handler with SA_SIGINFO gets. */
struct usp_signal_layout usp_signal_layout_of(const struct usp_arch *arch);

void usp_registers_from_status(const struct usp_arch *arch, struct usp_bytes values,
                               struct usp_registers *registers);

/*
 * Reads a perf sample's registers: one 64-bit value for each set bit of `mask`, lowest first.
 * Returns the task's architecture; NULL if the PC is not among them, or the kernel has no such
 * task.
 */
const struct usp_arch *usp_registers_from_perf(const struct usp_arch *kernel, bool is_32_bit,
                                               uint64_t mask, struct usp_bytes values,
                                               struct usp_registers *registers);
/* The bits of perf's mask that ask for a task's register. arm64 has two for some of arm's. */
uint64_t usp_perf_bits(const struct usp_arch *kernel, bool is_32_bit, unsigned dwarf_number);
