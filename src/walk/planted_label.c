#include "walk/planted_label.h"

#include "arch/encoding.h"
#include "base/cursor.h"

enum {
    LONGEST_EXIT = 8, /* in instructions */
    REACH = 96,       /* in bytes, from the instruction that takes the address */
};

static bool ends_in_last_call(const struct usp_snapshot *snapshot, uint64_t address)
{
    const struct usp_arch *arch = snapshot->arch;
    int64_t growth = 0;
    for (unsigned i = 0; i < LONGEST_EXIT; i++) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        address += next.length;
        if (next.flow != USP_FLOW_NEXT)
            return next.flow == USP_FLOW_CALL && !growth &&
                   (usp_has_link_register(arch) ||
                    usp_snapshot_instruction(snapshot, address).flow == USP_FLOW_STOP);
        if (usp_has_link_register(arch) && next.operations[0].kind > USP_OP_CONSTANT)
            return false; /* it may be saving the link register */
        for (size_t step = 0; step < USP_MOST_OPERATIONS; step++)
            if (next.operations[step].kind == USP_OP_SET && next.operations[step].value == arch->sp)
                growth -= next.operations[step].offset;
    }
    return false;
}

/* If `code` computes an address from the PC: how far that lies from the start of `code`. Else 0. */
static int64_t distance_taken(const struct usp_arch *arch, struct usp_bytes code)
{
    struct usp_cursor cursor = usp_cursor_over(code);
    if (usp_has_link_register(arch)) {
        uint32_t word = usp_read_u32(&cursor);
        if (arch == &usp_arch_arm) /* add rN, pc, #distance */
            return (word & 0xffff0f00) == 0xe28f0000 ? 8 + usp_field(word, 7, 0) : 0;
        return (word & 0xff000000) == 0x10000000 ? 4 * usp_signed_field(word, 23, 5) : 0; /* adr */
    }
    uint8_t opcode = usp_read_u8(&cursor);
    if (arch == &usp_arch_x86_64) /* lea distance(%rip), after its prefix */
        return opcode == 0x8d && (usp_read_u8(&cursor) & 0xc7) == 0x05
                   ? 6 + usp_read_signed(&cursor, sizeof(int32_t))
                   : 0;
    /* call 1f; 1: pop REGISTER; add $distance, REGISTER */
    if (opcode != 0xe8 || usp_read_u32(&cursor) || (usp_read_u8(&cursor) & 0xf8) != 0x58)
        return 0;
    opcode = usp_read_u8(&cursor);
    return (opcode & 0xfd) == 0x81 && (usp_read_u8(&cursor) & 0xf8) == 0xc0
               ? 5 + usp_read_signed(&cursor, opcode == 0x81 ? sizeof(int32_t) : 1)
               : 0;
}

bool usp_is_planted_label(const struct usp_snapshot *snapshot, uint64_t address)
{
    const struct usp_mapping *mapping = usp_space_find(snapshot->space, address);
    if (!mapping || !ends_in_last_call(snapshot, address))
        return false;
    uint8_t buffer[REACH];
    size_t size = USP_MIN(address - mapping->addresses.start, sizeof buffer);
    struct usp_bytes before = usp_snapshot_code(snapshot, address - size, size, buffer);
    size_t step = usp_has_link_register(snapshot->arch) ? sizeof(uint32_t) : 1;
    for (size_t distance = step; distance <= size; distance += step)
        if (distance_taken(snapshot->arch, usp_bytes_from(before, size - distance)) ==
            (int64_t)distance)
            return true;
    return false;
}
