#include "walk/improvise.h"

#include "base/intern.h"
#include "cfi/code/lookahead.h"

enum {
    /* Linux maps nothing below vm.mmap_min_addr. */
    LOWEST_MAPPABLE = 65536,
    CODE_BEHIND = 512,
    CODE_AHEAD = 3584,
    LARGEST_FRAME = 1 << 20,
};

struct usp_row usp_row_near_entry(const struct usp_arch *arch, int pushed)
{
    struct usp_row row = {.ra = arch->ra, .via = USP_VIA_CODE_ANALYSIS};
    row.rules.cfa = usp_cfa_from(arch->sp, usp_pushed_by_call(arch) + pushed);
    if (usp_pushed_by_call(arch))
        row.rules.registers[arch->ra] = usp_saved_at(-arch->word_size);
    return row;
}

static struct usp_row frame_pointer_row(const struct usp_arch *arch)
{
    struct usp_row row = {.ra = arch->ra, .via = USP_VIA_FRAME_POINTER};
    int word = arch->word_size;
    row.rules.cfa = usp_cfa_from(arch->fp, 2 * word);
    usp_row_lose(&row, arch->callee_saved);
    row.rules.registers[arch->fp] = usp_saved_at(-2 * word);
    row.rules.registers[arch->ra] = usp_saved_at(-word);
    return row;
}

static struct usp_bytes code_around(const struct usp_snapshot *snapshot,
                                    const struct usp_mapping *mapping, uint64_t pc,
                                    uint8_t buffer[CODE_BEHIND + CODE_AHEAD], uint64_t *start)
{
    *start =
        usp_without_mode(snapshot->arch, pc - USP_MIN(pc - mapping->addresses.start, CODE_BEHIND));
    struct usp_bytes code = usp_snapshot_code(snapshot, *start, CODE_BEHIND + CODE_AHEAD, buffer);
    if (code.size || *start >= pc - pc % USP_SMALLEST_PAGE)
        return code;
    *start = pc - pc % USP_SMALLEST_PAGE; /* a hole comes before */
    return usp_snapshot_code(snapshot, *start, CODE_BEHIND + CODE_AHEAD, buffer);
}

uint32_t usp_hash_of_code_around(const struct usp_snapshot *snapshot, uint64_t pc)
{
    const struct usp_mapping *mapping = usp_space_find(snapshot->space, pc);
    uint8_t buffer[CODE_BEHIND + CODE_AHEAD];
    uint64_t start;
    struct usp_bytes code =
        mapping ? code_around(snapshot, mapping, pc, buffer, &start) : (struct usp_bytes){0};
    return code.size ? usp_hash_bytes(code.data, code.size) | 1 : 0;
}

bool usp_row_from_code_ahead(const struct usp_snapshot *snapshot, uint64_t pc, struct usp_row *row)
{
    const struct usp_mapping *mapping = usp_space_find(snapshot->space, pc);
    if (!mapping)
        return false;
    uint8_t buffer[CODE_BEHIND + CODE_AHEAD];
    struct usp_lookahead task = {.arch = snapshot->arch, .trusts_stubs = true};
    task.code = usp_mapping_code(mapping, pc, &task.address);
    task.object = task.code.size ? mapping->module->object : NULL;
    if (!task.code.size)
        task.code = code_around(snapshot, mapping, pc, buffer, &task.address);
    return task.code.size && usp_look_ahead(&task, pc, row);
}

bool usp_is_in_trampoline(const struct usp_snapshot *snapshot, uint64_t pc, struct usp_row *row)
{
    enum {
        INSTRUCTION_SIZE = 4
    };
    /* It has two instructions, and inside sigreturn the PC is past both. */
    unsigned most_done = usp_has_link_register(snapshot->arch) ? 1 + snapshot->in_system_call : 0;
    struct usp_trampoline trampoline = {0};
    for (unsigned done = 0; done <= most_done && !trampoline.size; done++)
        trampoline = usp_snapshot_trampoline(snapshot, pc - done * INSTRUCTION_SIZE);
    if (trampoline.size)
        *row = usp_signal_row(snapshot->arch, trampoline.context_offset);
    return trampoline.size;
}

/*
 * After a call the link register points into the function itself. If it points elsewhere it holds
 * the return address, and is needed unless FP leads to a frame record that has it too.
 */
static bool needs_link(const struct usp_snapshot *snapshot, const struct usp_mapping *mapping,
                       const struct usp_registers *registers)
{
    const struct usp_arch *arch = snapshot->arch;
    uint64_t mask = usp_snapshot_address_mask(snapshot);
    uint64_t saved;
    if (!usp_register_known(registers, arch->link_register) ||
        usp_range_holds(mapping->addresses, registers->value[arch->link_register] & mask))
        return false;
    return !usp_register_known(registers, arch->fp) ||
           !usp_memory_read(&snapshot->memory, registers->value[arch->fp] + arch->word_size,
                            arch->word_size, &saved) ||
           ((saved ^ registers->value[arch->link_register]) & mask);
}

/*
 * In a prologue or an epilogue FP is the caller's, and would skip it. Without the code, the signs
 * are a copy of FP at the top of the stack, or an SP that is aligned as just after a call.
 */
static bool looks_frameless(const struct usp_snapshot *snapshot, const struct usp_mapping *mapping,
                            const struct usp_registers *registers, struct usp_row *row)
{
    const struct usp_arch *arch = snapshot->arch;
    uint64_t sp = registers->value[arch->sp];
    uint64_t top;
    if (usp_has_link_register(arch)) {
        *row = usp_row_near_entry(arch, 0);
        /* The helpers that arm's kernel maps for atomics are leaves. */
        return arch->has_frame_records ? needs_link(snapshot, mapping, registers)
                                       : !strcmp(mapping->module->identity.path, "[vectors]");
    }
    if (!usp_memory_read(&snapshot->memory, sp, arch->word_size, &top))
        return false;
    bool has_pushed_fp =
        usp_register_known(registers, arch->fp) && top == registers->value[arch->fp];
    *row = usp_row_near_entry(arch, has_pushed_fp ? arch->word_size : 0);
    return (sp + (uint64_t)row->rules.cfa.offset) % arch->call_alignment == 0;
}

/* It ends in an indirect jump, and FP is by then that of where it goes. */
static bool may_end_longjmp(const struct usp_snapshot *snapshot, uint64_t pc)
{
    struct usp_instruction next = usp_snapshot_instruction(snapshot, pc);
    return next.flow == USP_FLOW_JUMP && !next.target;
}

size_t usp_improvise(const struct usp_snapshot *snapshot, const struct usp_frame *frame,
                     const struct usp_registers *registers,
                     struct usp_row rows[USP_MOST_IMPROVISED_ROWS], size_t *proved)
{
    *proved = 1;
    const struct usp_arch *arch = snapshot->arch;
    const struct usp_mapping *mapping =
        usp_space_find(snapshot->space, usp_frame_instruction(frame));
    if (!mapping) {
        /* A call through a bad pointer. But a sample may just have missed news of the mapping. */
        rows[0] = usp_row_near_entry(arch, 0);
        return frame->address < LOWEST_MAPPABLE || frame->via == USP_VIA_SIGNAL_FRAME ||
               (usp_memory_is_whole(&snapshot->memory) && frame->via == USP_VIA_REGISTERS);
    }
    uint64_t pc = usp_frame_code(snapshot, frame, registers);
    /* Emulators, and arm's kernel, put trampolines in a page that no file describes. */
    if (!frame->is_return_address && usp_is_in_trampoline(snapshot, pc, &rows[0]))
        return 1;
    size_t count = *proved = usp_row_from_code_ahead(snapshot, pc, &rows[0]);
    if (!count && !frame->is_return_address && !mapping->module->object)
        count += looks_frameless(snapshot, mapping, registers, &rows[count]);
    if (mapping->module->object && !frame->is_return_address && may_end_longjmp(snapshot, pc))
        return count;
    if (arch->has_frame_records && usp_register_known(registers, arch->fp) &&
        registers->value[arch->fp] - registers->value[arch->sp] < LARGEST_FRAME)
        rows[count++] = frame_pointer_row(arch);
    return count;
}
