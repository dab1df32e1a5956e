/*
 * Facts about architectures, and about the registers in perf's samples. All hold on any host.
 *
 * `machine` is the kernel's, and `abi` the task's, as each perf sample states it. A task of the
 * 32-bit ABI is i386 under an x86-64 kernel and arm under an aarch64 one, but perf goes on
 * numbering its registers as the kernel's.
 */
#ifndef UNSPOOL_MACHINE_H
#define UNSPOOL_MACHINE_H

#include <unspool/common.h>

/* The values are ELF's e_machine. */
enum usp_machine {
    USP_MACHINE_I386 = 3,
    USP_MACHINE_ARM = 40,
    USP_MACHINE_X86_64 = 62,
    USP_MACHINE_AARCH64 = 183
};

/* The values are perf's PERF_SAMPLE_REGS_ABI_. */
enum usp_abi {
    USP_ABI_NONE = 0, /* the sample has no user registers; only usp_unwind_perf accepts this */
    USP_ABI_32 = 1,
    USP_ABI_64 = 2
};

/*
 * The machine for uname's name of it: x86_64, i386, i686, aarch64, armv7l and their kin.
 * USP_ERROR_UNSUPPORTED for any other, big-endian ones included.
 */
USP_PUBLIC int usp_machine_from_uname(const char *name);

/* A static name such as "x86-64", or "unknown". */
USP_PUBLIC const char *usp_machine_name(int machine);

/* The machine that a task of this ABI runs as, or USP_ERROR_UNSUPPORTED. */
USP_PUBLIC int usp_machine_of_task(int machine, int abi);

/* SP's DWARF number in a task of this ABI, or USP_ERROR_UNSUPPORTED. */
USP_PUBLIC int usp_machine_sp_dwarf_number(int machine, int abi);

/*
 * The sample_regs_user to ask for: every register that a rule may need, in a task of either ABI.
 * 0 if the machine is not supported.
 */
USP_PUBLIC uint64_t usp_machine_preferred_mask(int machine);

/*
 * The fewest registers that a walk needs in a task of this ABI: PC, SP, the frame pointer (arm has
 * two) and, where there is one, the link register. The rare rule that needs another then ends the
 * walk with USP_STOP_REGISTER_MISSING. The first call gives their perf mask, or 0, and the second
 * their number, or USP_ERROR_UNSUPPORTED.
 */
USP_PUBLIC uint64_t usp_machine_minimal_mask(int machine, int abi);
USP_PUBLIC int usp_machine_minimal_register_count(int machine, int abi);

/*
 * Where a register stands among the values of a sample whose sample_regs_user was `mask`. A mask of
 * 0 means all registers. USP_ERROR_NOT_IN_MASK if the sample lacks it; USP_ERROR_UNSUPPORTED, for
 * the machine or the ABI, whatever the mask. aarch64 gives an arm task's SP, LR and PC at bits 31,
 * 30 and 32, and again at 13, 14 and 15; the index is of the higher that the mask has.
 */
USP_PUBLIC int usp_machine_sp_index(int machine, int abi, uint64_t mask);
USP_PUBLIC int usp_machine_pc_index(int machine, int abi, uint64_t mask);
USP_PUBLIC int usp_machine_register_index(int machine, int abi, uint64_t mask,
                                          unsigned dwarf_number);

#endif
