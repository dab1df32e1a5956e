#include "symbol/plt_stubs.h"

#include "arch/encoding.h"
#include "base/cursor.h"

#include <elf.h>

static bool accept_bytes(struct usp_cursor *cursor, const char *bytes)
{
    size_t size = strlen(bytes);
    if (usp_cursor_left(cursor) < size || memcmp(cursor->next, bytes, size))
        return false;
    usp_skip(cursor, size);
    return true;
}

static uint64_t slot_of_lazy_relocation(const struct usp_object *object, uint64_t offset)
{
    return usp_unsigned_at(usp_object_dynamic_bytes(object, DT_JMPREL), offset,
                           object->arch->word_size);
}

/* x86-64 psABI, "Procedure Linkage Table" and "Intel CET Extension". */
#define X86_ENDBR64 "\xf3\x0f\x1e\xfa"
#define X86_BND "\xf2"
#define X86_PUSH "\x68"
#define X86_JUMP_THROUGH_RIP "\xff\x25"

static uint64_t x86_64_slot_of(const struct usp_object *object, uint64_t address)
{
    struct usp_cursor code = usp_cursor_over(usp_object_bytes_at(object, address));
    /* With IBT, the half of a stub that binds lazily stands apart, and has only an index. */
    if (accept_bytes(&code, X86_ENDBR64) && accept_bytes(&code, X86_PUSH))
        return slot_of_lazy_relocation(object, usp_read_u32(&code) * sizeof(Elf64_Rela));
    accept_bytes(&code, X86_BND);
    if (!accept_bytes(&code, X86_JUMP_THROUGH_RIP))
        return 0;
    uint64_t displacement = (uint64_t)usp_read_signed(&code, sizeof(int32_t));
    return address + usp_cursor_offset(&code) + displacement;
}

#define X86_ENDBR32 "\xf3\x0f\x1e\xfb"
#define X86_JUMP_THROUGH_ADDRESS "\xff\x25"
#define X86_JUMP_THROUGH_EBX "\xff\xa3"

static uint64_t i386_slot_of(const struct usp_object *object, uint64_t address)
{
    struct usp_cursor code = usp_cursor_over(usp_object_bytes_at(object, address));
    uint64_t table = 0;
    if (accept_bytes(&code, X86_ENDBR32) && accept_bytes(&code, X86_PUSH))
        return slot_of_lazy_relocation(object, usp_read_u32(&code));
    if (accept_bytes(&code, X86_JUMP_THROUGH_ADDRESS) ||
        (accept_bytes(&code, X86_JUMP_THROUGH_EBX) &&
         usp_object_dynamic(object, DT_PLTGOT, &table)))
        return (uint32_t)(table + usp_read_u32(&code));
    return 0;
}

/* Maybe bti c; then adrp x16, page; ldr x17, [x16, offset]. */
static uint64_t aarch64_slot_of(const struct usp_object *object, uint64_t address)
{
    struct usp_cursor code = usp_cursor_over(usp_object_bytes_at(object, address));
    uint64_t page = (address + 4 * (uint64_t)accept_bytes(&code, "\x5f\x24\x03\xd5")) >> 12;
    uint32_t adrp = usp_read_u32(&code);
    uint32_t load = usp_read_u32(&code);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return 0;
    page += (uint64_t)usp_signed_field(adrp, 23, 5) * 4 + usp_field(adrp, 30, 29);
    return (page << 12) + (uint64_t)usp_field(load, 21, 10) * 8;
}

/* Maybe Thumb's bx pc; then add ip, pc, ...; more adds to ip; ldr pc, [ip, offset]!. */
static uint64_t arm_slot_of(const struct usp_object *object, uint64_t address)
{
    enum {
        MOST_ADDS = 3,
        PC_DISTANCE = 8
    };
    struct usp_cursor code = usp_cursor_over(usp_object_bytes_at(object, address));
    if (accept_bytes(&code, "\x78\x47"))
        usp_read_u16(&code);
    uint32_t slot = (uint32_t)(address + usp_cursor_offset(&code) + PC_DISTANCE);
    uint32_t word = usp_read_u32(&code);
    unsigned adds = 0;
    for (; adds < MOST_ADDS && word >> 12 == (adds ? 0xe28cc : 0xe28fc); adds++) {
        slot += usp_rotated_immediate(word);
        word = usp_read_u32(&code);
    }
    return adds && word >> 12 == 0xe5bcf ? slot + usp_field(word, 11, 0) : 0;
}

static const struct usp_plt_stubs all_stubs[] = {
    {&usp_arch_x86_64, R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE, 8, 16,
     x86_64_slot_of},
    {&usp_arch_i386, R_386_JMP_SLOT, R_386_GLOB_DAT, R_386_IRELATIVE, 8, 16, i386_slot_of},
    {&usp_arch_aarch64, R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_IRELATIVE, 8, 24,
     aarch64_slot_of},
    {&usp_arch_arm, R_ARM_JUMP_SLOT, R_ARM_GLOB_DAT, R_ARM_IRELATIVE, 4, 20, arm_slot_of},
};

const struct usp_plt_stubs *usp_plt_stubs_of(const struct usp_arch *arch)
{
    for (size_t i = 0; i < USP_COUNT(all_stubs); i++)
        if (all_stubs[i].arch == arch)
            return &all_stubs[i];
    return NULL;
}
