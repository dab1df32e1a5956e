#include "object/elf_machine.h"

static const char *name_of(unsigned machine)
{
    static const struct {
        unsigned machine;
        const char *name;
    } names[] = {
        {EM_386, "i386"},        {EM_X86_64, "x86-64"},
        {EM_ARM, "arm"},         {EM_AARCH64, "aarch64"},
        {EM_RISCV, "RISC-V"},    {EM_PPC, "PowerPC"},
        {EM_PPC64, "PowerPC64"}, {EM_S390, "s390"},
        {EM_MIPS, "MIPS"},       {EM_LOONGARCH, "LoongArch"},
        {EM_SPARC, "SPARC"},     {EM_SPARCV9, "SPARC V9"},
        {EM_68K, "m68k"},        {EM_SH, "SuperH"},
        {EM_PARISC, "PA-RISC"},  {EM_ALPHA, "Alpha"},
        {EM_IA_64, "IA-64"},     {EM_XTENSA, "Xtensa"},
        {EM_BPF, "BPF"},
    };
    for (size_t i = 0; i < USP_COUNT(names); i++)
        if (names[i].machine == machine)
            return names[i].name;
    return "unknown";
}

const struct usp_arch *usp_elf_arch(const Elf64_Ehdr *header, struct usp_error *error)
{
    unsigned word_size = header->e_ident[EI_CLASS] == ELFCLASS64 ? 8 : 4;
    bool little_endian = header->e_ident[EI_DATA] == ELFDATA2LSB;
    const struct usp_arch *arch =
        little_endian ? usp_arch_from_elf(header->e_machine, word_size) : NULL;
    if (!arch)
        usp_fail(error, "unsupported architecture: %s (%u-bit %s-endian ELF machine %u)",
                 name_of(header->e_machine), 8 * word_size, little_endian ? "little" : "big",
                 header->e_machine);
    return arch;
}
