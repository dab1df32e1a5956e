#include "arch/arch.h"

#include "arch/arm_registers.h"
#include "base/cursor.h"

#include <fnmatch.h>
#include <sys/utsname.h>

static const struct usp_arch *const architectures[] = {
    &usp_arch_x86_64,
    &usp_arch_i386,
    &usp_arch_aarch64,
    &usp_arch_arm,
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
            if (!fnmatch(*name, machine, 0))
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

const struct usp_arch *usp_arch_of_task(const struct usp_arch *kernel, bool is_32_bit)
{
    return is_32_bit == (kernel->word_size == 4) ? kernel : kernel->compat;
}

struct usp_signal_layout usp_signal_layout_of(const struct usp_arch *arch)
{
    uint32_t context = (uint32_t)arch->signal_frames[0].context_offset;
    const uint16_t *offsets = arch->signal_context;
    return (struct usp_signal_layout){
        .pc = context + offsets[arch->pc],
        .sp = context + offsets[arch->sp],
        .fp = context + offsets[arch->fp],
        .link = usp_has_link_register(arch) ? context + offsets[arch->link_register] : 0,
    };
}

static void take_register(unsigned number, uint64_t value, struct usp_registers *registers)
{
    if (number < USP_MAX_REGISTERS)
        usp_register_set(registers, number, value);
    else if (number == USP_VECTOR_GRANULES)
        registers->vector_granules = (uint8_t)value;
    else if (number == USP_ARM_CPSR)
        registers->mode = value & USP_ARM_CPSR_THUMB ? USP_MODE_THUMB : USP_MODE_ARM;
}

void usp_registers_from_status(const struct usp_arch *arch, struct usp_bytes values,
                               struct usp_registers *registers)
{
    struct usp_cursor cursor = usp_cursor_over(values);
    *registers = (struct usp_registers){0};
    for (size_t i = 0; i < arch->status_register_count && usp_cursor_left(&cursor); i++)
        take_register(arch->status_registers[i], usp_read_unsigned(&cursor, arch->word_size),
                      registers);
    registers->pc = registers->value[arch->pc];
    cursor = usp_cursor_at(values, (size_t)arch->status_thread_pointer * arch->word_size);
    if (arch->status_thread_pointer)
        registers->thread_pointer = usp_read_unsigned(&cursor, arch->word_size);
}

static struct usp_register_order perf_order(const struct usp_arch *kernel, bool is_32_bit)
{
    return usp_arch_of_task(kernel, is_32_bit) == kernel ? kernel->perf_order
                                                         : kernel->compat_perf_order;
}

const struct usp_arch *usp_registers_from_perf(const struct usp_arch *kernel, bool is_32_bit,
                                               uint64_t mask, struct usp_bytes values,
                                               struct usp_registers *registers)
{
    const struct usp_arch *arch = usp_arch_of_task(kernel, is_32_bit);
    struct usp_register_order order = perf_order(kernel, is_32_bit);
    struct usp_cursor cursor = usp_cursor_over(values);
    registers->pc = registers->known = 0;
    registers->vector_granules = 0;
    registers->mode = USP_MODE_UNKNOWN;
    USP_EACH_BIT (bit, mask) {
        uint64_t value = usp_read_u64(&cursor);
        if (cursor.failed || bit >= order.count)
            break;
        take_register(order.numbers[bit], is_32_bit ? (uint32_t)value : value, registers);
    }
    if (!arch || !usp_register_known(registers, arch->pc))
        return NULL;
    registers->pc = registers->value[arch->pc];
    return arch;
}

uint64_t usp_perf_bits(const struct usp_arch *kernel, bool is_32_bit, unsigned dwarf_number)
{
    struct usp_register_order order = perf_order(kernel, is_32_bit);
    uint64_t bits = 0;
    for (size_t bit = 0; dwarf_number != USP_NO_REGISTER && bit < order.count; bit++)
        bits |= order.numbers[bit] == dwarf_number ? USP_BIT(bit) : 0;
    return bits;
}
