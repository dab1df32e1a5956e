#include "walk/improvise.h"

#include "cfi/code/lookahead.h"

enum {
    /* Linux maps nothing below vm.mmap_min_addr. */
    LOWEST_MAPPABLE = 65536,
    CODE_BEHIND = 512,
    CODE_AHEAD = 3584,
    LARGEST_FRAME = 1 << 20,
};

/* A function that has pushed so many bytes since it was called, and changed nothing. */
static struct usp_row row_near_entry(const struct usp_arch *arch, int pushed)
{
    struct usp_row row = {.ra = arch->ra, .via = USP_VIA_CODE_ANALYSIS};
    row.rules.cfa = (struct usp_cfa_rule){
        .kind = USP_CFA_REGISTER, .number = arch->sp, .offset = usp_pushed_by_call(arch) + pushed};
    if (usp_pushed_by_call(arch))
        row.rules.registers[arch->ra] =
            (struct usp_register_rule){.where = USP_AT_CFA, .offset = -arch->word_size};
    return row;
}

static struct usp_row frame_pointer_row(const struct usp_arch *arch)
{
    struct usp_row row = {.ra = arch->ra, .via = USP_VIA_FRAME_POINTER};
    int word = arch->word_size;
    row.rules.cfa =
        (struct usp_cfa_rule){.kind = USP_CFA_REGISTER, .number = arch->fp, .offset = 2 * word};
    USP_EACH_BIT (number, arch->callee_saved)
        row.rules.registers[number].where = USP_UNDEFINED;
    row.rules.registers[arch->fp] =
        (struct usp_register_rule){.where = USP_AT_CFA, .offset = -2 * word};
    row.rules.registers[arch->ra] =
        (struct usp_register_rule){.where = USP_AT_CFA, .offset = -word};
    return row;
}

static bool look_ahead(const struct usp_snapshot *snapshot, const struct usp_mapping *mapping,
                       uint64_t pc, struct usp_row *row)
{
    uint8_t buffer[CODE_BEHIND + CODE_AHEAD];
    uint64_t start = pc - USP_MIN(pc - mapping->addresses.start, CODE_BEHIND);
    struct usp_bytes code = usp_snapshot_code(snapshot, start, sizeof buffer, buffer);
    return code.size && usp_look_ahead(snapshot->arch, start, code, pc, row);
}

/*
 * In a prologue or an epilogue FP is the caller's, and would skip it. Without the code, the signs
 * are a copy of FP at the top of the stack, or an SP that is aligned as just after a call.
 */
static bool looks_frameless(const struct usp_snapshot *snapshot,
                            const struct usp_registers *registers, struct usp_row *row)
{
    const struct usp_arch *arch = snapshot->arch;
    uint64_t sp = registers->value[arch->sp];
    uint64_t top;
    if (!usp_pushed_by_call(arch) || !usp_memory_read(&snapshot->memory, sp, arch->word_size, &top))
        return false;
    bool has_pushed_fp =
        usp_register_known(registers, arch->fp) && top == registers->value[arch->fp];
    *row = row_near_entry(arch, has_pushed_fp ? arch->word_size : 0);
    return (sp + (uint64_t)row->rules.cfa.offset) % arch->call_alignment == 0;
}

size_t usp_improvise(const struct usp_snapshot *snapshot, const struct usp_frame *frame,
                     const struct usp_registers *registers,
                     struct usp_row rows[USP_MOST_IMPROVISED_ROWS])
{
    const struct usp_arch *arch = snapshot->arch;
    const struct usp_mapping *mapping =
        usp_space_find(snapshot->space, usp_frame_instruction(frame));
    if (!mapping) {
        /* A call through a bad pointer. Or else news of the mapping was lost, and nothing is known.
         */
        rows[0] = row_near_entry(arch, 0);
        return frame->address < LOWEST_MAPPABLE || frame->via == USP_VIA_SIGNAL_FRAME;
    }
    size_t count = look_ahead(snapshot, mapping, frame->address, &rows[0]);
    if (!count && !frame->is_return_address && usp_mapping_is_generated(mapping))
        count += looks_frameless(snapshot, registers, &rows[count]);
    if (usp_register_known(registers, arch->fp) &&
        registers->value[arch->fp] - registers->value[arch->sp] < LARGEST_FRAME)
        rows[count++] = frame_pointer_row(arch);
    return count;
}
