#include "api/machine.h"

#include "arch/arm.h"

const struct usp_arch *usp_arch_of_machine(int machine)
{
    const struct usp_arch *arch = usp_arch_from_elf((unsigned)machine, sizeof(uint64_t));
    return arch ? arch : usp_arch_from_elf((unsigned)machine, sizeof(uint32_t));
}

const struct usp_arch *usp_arch_of_abi(int machine, int abi)
{
    const struct usp_arch *kernel = usp_arch_of_machine(machine);
    bool is_known = kernel && (abi == USP_ABI_32 || abi == USP_ABI_64);
    return is_known ? usp_arch_of_task(kernel, abi == USP_ABI_32) : NULL;
}

int usp_machine_from_uname(const char *name)
{
    if (!name)
        return USP_ERROR_ARGUMENT;
    const struct usp_arch *arch = usp_arch_from_uname(name);
    return arch ? arch->elf_machine : USP_ERROR_UNSUPPORTED;
}

const char *usp_machine_name(int machine)
{
    const struct usp_arch *arch = usp_arch_of_machine(machine);
    return arch ? arch->name : "unknown";
}

int usp_machine_of_task(int machine, int abi)
{
    const struct usp_arch *task = usp_arch_of_abi(machine, abi);
    return task ? task->elf_machine : USP_ERROR_UNSUPPORTED;
}

int usp_machine_sp_dwarf_number(int machine, int abi)
{
    const struct usp_arch *task = usp_arch_of_abi(machine, abi);
    return task ? task->sp : USP_ERROR_UNSUPPORTED;
}

uint64_t usp_machine_preferred_mask(int machine)
{
    const struct usp_arch *kernel = usp_arch_of_machine(machine);
    return kernel ? kernel->perf_mask : 0;
}

/* The register's bit in a perf mask, or 0. Of two, the higher, which serves 64-bit tasks too. */
static uint64_t perf_bit(int machine, int abi, uint64_t mask, unsigned dwarf_number)
{
    uint64_t bits =
        mask & usp_perf_bits(usp_arch_of_machine(machine), abi == USP_ABI_32, dwarf_number);
    return bits ? USP_BIT(63 - __builtin_clzll(bits)) : 0;
}

uint64_t usp_machine_minimal_mask(int machine, int abi)
{
    const struct usp_arch *task = usp_arch_of_abi(machine, abi);
    if (!task)
        return 0;
    unsigned thumb_fp = task->mode_bit ? USP_ARM_R7 : USP_NO_REGISTER;
    const unsigned needed[] = {task->pc, task->sp, task->fp, thumb_fp, task->link_register};
    uint64_t mask = 0;
    for (size_t i = 0; i < USP_COUNT(needed); i++)
        mask |= perf_bit(machine, abi, UINT64_MAX, needed[i]);
    return mask;
}

int usp_machine_minimal_register_count(int machine, int abi)
{
    uint64_t mask = usp_machine_minimal_mask(machine, abi);
    return mask ? __builtin_popcountll(mask) : USP_ERROR_UNSUPPORTED;
}

int usp_machine_register_index(int machine, int abi, uint64_t mask, unsigned dwarf_number)
{
    if (!usp_arch_of_abi(machine, abi))
        return USP_ERROR_UNSUPPORTED;
    mask = usp_mask_or_all(mask);
    uint64_t bit = perf_bit(machine, abi, mask, dwarf_number);
    return bit ? __builtin_popcountll(mask & (bit - 1)) : USP_ERROR_NOT_IN_MASK;
}

int usp_machine_sp_index(int machine, int abi, uint64_t mask)
{
    const struct usp_arch *task = usp_arch_of_abi(machine, abi);
    return task ? usp_machine_register_index(machine, abi, mask, task->sp) : USP_ERROR_UNSUPPORTED;
}

int usp_machine_pc_index(int machine, int abi, uint64_t mask)
{
    const struct usp_arch *task = usp_arch_of_abi(machine, abi);
    return task ? usp_machine_register_index(machine, abi, mask, task->pc) : USP_ERROR_UNSUPPORTED;
}
