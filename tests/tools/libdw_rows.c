/*
 * libdw's view of a file's .eh_frame: the tests' oracle and the benchmark's peer.
 *   libdw_rows FILE          one line a row: start, end, CFA, rbp and return address rules
 *   libdw_rows FILE count    only visits the rows, and prints their number
 */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    RBP = 6,
    REGISTERS = 17
};

static const char *const names[REGISTERS] = {"rax", "rdx", "rcx", "rbx", "rsi", "rdi",
                                             "rbp", "rsp", "r8",  "r9",  "r10", "r11",
                                             "r12", "r13", "r14", "r15", "rip"};

static void print_register(Dwarf_Frame *frame, int number)
{
    Dwarf_Op room[3];
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_register(frame, number, room, &ops, &count) != 0)
        printf(" error");
    else if (count == 0)
        printf(ops ? " undefined" : " same");
    else if (ops == room && ops[0].atom == DW_OP_regx && ops[0].number < REGISTERS)
        printf(" %s", names[ops[0].number]);
    else if (ops == room && ops[count - 1].atom != DW_OP_stack_value)
        printf(" cfa%+" PRId64, count == 2 ? (int64_t)ops[1].number : 0);
    else
        printf(" expr");
}

static void print_row(Dwarf_Frame *frame, uint64_t start, uint64_t end, int ra)
{
    Dwarf_Op *ops;
    size_t count;
    printf("0x%" PRIx64 " 0x%" PRIx64, start, end);
    if (dwarf_frame_cfa(frame, &ops, &count) == 0 && count == 1 && ops->atom == DW_OP_bregx)
        printf(" %s%+" PRId64, names[ops->number % REGISTERS], (int64_t)ops->number2);
    else
        printf(" expr");
    print_register(frame, RBP);
    print_register(frame, ra);
    putchar('\n');
}

/* libdw can only look an address up, so the functions' starts come from the linker's index. */
static const int32_t *find_index(Elf *elf, uint64_t *address, uint32_t *count)
{
    GElf_Phdr header;
    for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
        if (header.p_type != PT_GNU_EH_FRAME)
            continue;
        const int32_t *words = (const int32_t *)(elf_rawfile(elf, NULL) + header.p_offset);
        *address = header.p_vaddr;
        *count = (uint32_t)words[2];
        return words + 3;
    }
    return NULL;
}

int main(int argc, char **argv)
{
    elf_version(EV_CURRENT);
    Elf *elf = argc > 1 ? elf_begin(open(argv[1], O_RDONLY), ELF_C_READ_MMAP, NULL) : NULL;
    Dwarf_CFI *cfi = elf ? dwarf_getcfi_elf(elf) : NULL;
    uint64_t base;
    uint32_t function_count;
    const int32_t *index = cfi ? find_index(elf, &base, &function_count) : NULL;
    if (!index)
        return 2;
    bool only_counts = argc > 2;
    uint64_t row_count = 0;
    uint64_t address = 0;
    for (size_t i = 0; i < function_count; i++) {
        uint64_t start = base + (uint64_t)index[2 * i];
        Dwarf_Frame *frame;
        if (start < address)
            continue;
        for (address = start; dwarf_cfi_addrframe(cfi, address, &frame) == 0; row_count++) {
            Dwarf_Addr end;
            int ra = dwarf_frame_info(frame, NULL, &end, NULL);
            if (!only_counts)
                print_row(frame, address, end, ra);
            free(frame);
            address = end;
        }
    }
    if (only_counts)
        printf("%" PRIu64 "\n", row_count);
    fflush(stdout);
    _Exit(0); /* the peer is not charged for tidying up */
}
