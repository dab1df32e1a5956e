#include "arch/arch.h"

#include "base/cursor.h"

#include <sys/utsname.h>

static const struct usp_arch *const architectures[] = {
    &usp_arch_x86_64,
};

const struct usp_arch *usp_arch_from_elf(unsigned machine, unsigned word_size)
{
    for (size_t i = 0; i < USP_COUNT(architectures); i++)
        if (architectures[i]->elf_machine == machine && architectures[i]->word_size == word_size)
            return architectures[i];
    return NULL;
}

const struct usp_arch *usp_arch_from_uname(const char *machine)
{
    for (size_t i = 0; i < USP_COUNT(architectures); i++)
        for (const char *const *name = architectures[i]->uname_machines; *name; name++)
            if (!strcmp(*name, machine))
                return architectures[i];
    return NULL;
}

const struct usp_arch *usp_arch_from_status_size(size_t size)
{
    for (size_t i = 0; i < USP_COUNT(architectures); i++)
        if (architectures[i]->status_size == size)
            return architectures[i];
    return NULL;
}

const struct usp_arch *usp_arch_of_host(void)
{
    struct utsname host;
    return uname(&host) == 0 ? usp_arch_from_uname(host.machine) : NULL;
}

void usp_registers_from_status(const struct usp_arch *arch, struct usp_bytes values,
                               struct usp_registers *registers)
{
    struct usp_cursor cursor = usp_cursor_over(values);
    *registers = (struct usp_registers){0};
    for (size_t i = 0; i < arch->status_register_count && usp_cursor_left(&cursor); i++) {
        uint64_t value = usp_read_unsigned(&cursor, arch->word_size);
        if (arch->status_registers[i] != USP_NO_REGISTER)
            usp_register_set(registers, arch->status_registers[i], value);
    }
    registers->pc = registers->value[arch->pc];
}

bool usp_registers_from_perf(const struct usp_arch *arch, uint64_t mask, struct usp_bytes values,
                             struct usp_registers *registers)
{
    struct usp_cursor cursor = usp_cursor_over(values);
    registers->known = 0;
    for (; mask; mask &= mask - 1) {
        unsigned bit = (unsigned)__builtin_ctzll(mask);
        uint64_t value = usp_read_u64(&cursor);
        if (cursor.failed || bit >= arch->perf_register_count)
            break;
        if (arch->perf_registers[bit] != USP_NO_REGISTER)
            usp_register_set(registers, arch->perf_registers[bit], value);
    }
    bool has_pc = usp_register_known(registers, arch->pc);
    registers->pc = has_pc ? registers->value[arch->pc] : 0;
    return has_pc;
}
