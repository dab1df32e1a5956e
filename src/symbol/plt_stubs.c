#include "symbol/plt_stubs.h"

#include "arch/encoding.h"
#include "base/cursor.h"
#include "object/imports.h"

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
    uint64_t table;
    size_t word = object->arch->word_size;
    return usp_object_dynamic(object, DT_JMPREL, &table)
               ? usp_unsigned_at(usp_object_fetch_at(object, table + offset, word), 0, word)
               : 0;
}

/* x86-64 psABI, "Procedure Linkage Table" and "Intel CET Extension". */
#define X86_ENDBR64 "\xf3\x0f\x1e\xfa"
#define X86_BND "\xf2"
#define X86_PUSH "\x68"
#define X86_CALL "\xe8"
#define X86_JUMP_THROUGH_RIP "\xff\x25"
#define X86_SET_R11 "\x41\xbb"
#define X86_LOAD_R11 "\x4c\x8b\x1d"

enum {
    X86_STUB_SIZE = 16
};

/* A stub of lld's retpoline PLT loads its slot. If it binds lazily it calls, and is twice as long.
 */
static struct usp_plt_stub x86_stub(uint64_t slot, struct usp_cursor *rest, bool has_loaded)
{
    return (struct usp_plt_stub){
        slot, has_loaded && accept_bytes(rest, X86_CALL) ? 2 * X86_STUB_SIZE : X86_STUB_SIZE};
}

static struct usp_plt_stub read_x86_64(const struct usp_object *object, struct usp_cursor code,
                                       uint64_t address)
{
    /* With IBT, the half of a stub that binds lazily stands apart, and has only an index. */
    if (accept_bytes(&code, X86_ENDBR64) && accept_bytes(&code, X86_PUSH))
        return x86_stub(slot_of_lazy_relocation(object, usp_read_u32(&code) * sizeof(Elf64_Rela)),
                        &code, false);
    if (accept_bytes(&code, X86_SET_R11)) /* mold passes the index so */
        usp_read_u32(&code);
    accept_bytes(&code, X86_BND);
    bool loads = accept_bytes(&code, X86_LOAD_R11);
    if (!loads && !accept_bytes(&code, X86_JUMP_THROUGH_RIP))
        return (struct usp_plt_stub){0};
    uint64_t displacement = (uint64_t)usp_read_signed(&code, sizeof(int32_t));
    return x86_stub(address + usp_cursor_offset(&code) + displacement, &code, loads);
}

#define X86_ENDBR32 "\xf3\x0f\x1e\xfb"
#define X86_SET_ECX "\xb9"
#define X86_PUSH_EAX "\x50"
#define X86_JUMP_THROUGH_ADDRESS "\xff\x25"
#define X86_JUMP_THROUGH_EBX "\xff\xa3"
#define X86_LOAD_FROM_ADDRESS "\xa1"
#define X86_LOAD_FROM_EBX "\x8b\x83"

static struct usp_plt_stub read_i386(const struct usp_object *object, struct usp_cursor code,
                                     uint64_t address)
{
    (void)address;
    if (accept_bytes(&code, X86_ENDBR32) && accept_bytes(&code, X86_PUSH))
        return x86_stub(slot_of_lazy_relocation(object, usp_read_u32(&code)), &code, false);
    if (accept_bytes(&code, X86_SET_ECX)) /* mold passes the index so */
        usp_read_u32(&code);
    bool loads = accept_bytes(&code, X86_PUSH_EAX);
    uint64_t table = 0;
    if (accept_bytes(&code, loads ? X86_LOAD_FROM_EBX : X86_JUMP_THROUGH_EBX))
        table = usp_object_got(object);
    else if (!accept_bytes(&code, loads ? X86_LOAD_FROM_ADDRESS : X86_JUMP_THROUGH_ADDRESS))
        return (struct usp_plt_stub){0};
    uint32_t slot = (uint32_t)(table + usp_read_u32(&code));
    return x86_stub(slot, &code, loads);
}

/* Maybe bti c; then adrp x16, page; ldr x17, [x16, offset]; and soon br x17. */
static struct usp_plt_stub read_aarch64(const struct usp_object *object, struct usp_cursor code,
                                        uint64_t address)
{
    (void)object;
    uint64_t page = (address + 4 * (uint64_t)accept_bytes(&code, "\x5f\x24\x03\xd5")) >> 12;
    uint32_t adrp = usp_read_u32(&code);
    uint32_t load = usp_read_u32(&code);
    if ((adrp & 0x9f00001f) != 0x90000010 || (load & 0xffc003ff) != 0xf9400211)
        return (struct usp_plt_stub){0};
    page += (uint64_t)usp_signed_field(adrp, 23, 5) * 4 + usp_field(adrp, 30, 29);
    while (usp_read_u32(&code) != 0xd61f0220 && !code.failed)
        continue;
    return (struct usp_plt_stub){(page << 12) + (uint64_t)usp_field(load, 21, 10) * 8,
                                 usp_cursor_offset(&code)};
}

/* Maybe Thumb's bx pc; then add ip, pc, ...; more adds to ip; ldr pc, [ip, offset]!. */
static struct usp_plt_stub read_arm(const struct usp_object *object, struct usp_cursor code,
                                    uint64_t address)
{
    enum {
        MOST_ADDS = 3,
        PC_DISTANCE = 8
    };
    (void)object;
    if (accept_bytes(&code, "\x78\x47"))
        usp_read_u16(&code);
    uint32_t slot = (uint32_t)(address + usp_cursor_offset(&code) + PC_DISTANCE);
    uint32_t word = usp_read_u32(&code);
    /* mold's, and lld's for a far slot: ldr ip, [pc, 4]; add ip, ip, pc; ldr pc, [ip]; a distance.
     */
    if (word == 0xe59fc004 && usp_read_u32(&code) == 0xe08cc00f &&
        usp_read_u32(&code) == 0xe59cf000) {
        slot += sizeof word + usp_read_u32(&code);
        return (struct usp_plt_stub){slot, usp_cursor_offset(&code)};
    }
    unsigned adds = 0;
    for (; adds < MOST_ADDS && word >> 12 == (adds ? 0xe28cc : 0xe28fc); adds++) {
        slot += usp_rotated_immediate(word);
        word = usp_read_u32(&code);
    }
    return (struct usp_plt_stub){adds && word >> 12 == 0xe5bcf ? slot + usp_field(word, 11, 0) : 0,
                                 usp_cursor_offset(&code)};
}

static const struct {
    const struct usp_arch *arch;
    struct usp_plt_stub (*read)(const struct usp_object *object, struct usp_cursor code,
                                uint64_t address);
} readers[] = {
    {&usp_arch_x86_64, read_x86_64},
    {&usp_arch_i386, read_i386},
    {&usp_arch_aarch64, read_aarch64},
    {&usp_arch_arm, read_arm},
};

struct usp_plt_stub usp_plt_stub_at(const struct usp_object *object, uint64_t address)
{
    struct usp_bytes code = usp_object_fetch_at(object, address, USP_LONGEST_PLT_STUB);
    for (size_t i = 0; i < USP_COUNT(readers); i++)
        if (readers[i].arch == object->arch)
            return readers[i].read(object, usp_cursor_over(code), address);
    return (struct usp_plt_stub){0};
}

unsigned usp_plt_stub_alignment(const struct usp_arch *arch)
{
    return arch == &usp_arch_arm ? 4 : 8;
}
