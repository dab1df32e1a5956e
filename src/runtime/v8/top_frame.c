/*
 * The analysis in cfi/code does not work for V8's code, which leaves by jumping through a table,
 * and pops its return address to drop or add arguments beneath it. But V8 builds and tears down
 * every frame in the same way, so it is enough to follow the code to the first sign of either.
 */
#include "runtime/v8/top_frame.h"

#include "base/cursor.h"

enum {
    MOST_INSTRUCTIONS = 160,
    MOST_PATHS = 16,
    WINDOW_SIZE = 256,
    WORD = sizeof(uint64_t),
};

/* Where a value was at the sampled instruction. */
struct origin {
    enum {
        UNKNOWN,
        IN_REGISTER,
        ON_STACK
    } kind;
    int32_t place; /* the register, or the offset from SP */
};

struct path {
    uint64_t pc;
    int32_t sp; /* how far SP has moved since the sampled instruction */
    bool has_lost_sp;
    bool has_stored_top;
    struct origin top;
    struct origin registers[USP_MAX_REGISTERS];
};

enum verdict {
    GOES_ON,
    DEAD_END,
    HAS_FRAME,
    LACKS_FRAME,
    MAY_LACK_FRAME, /* an indirect jump may be a switch */
};

struct scan {
    const struct usp_snapshot *snapshot;
    const struct usp_arch *arch;
    uint64_t prologue_end;
    struct usp_row row;
    struct path paths[MOST_PATHS]; /* each path's starting state; no address starts two */
    size_t path_count;
    uint64_t window_start;
    struct usp_bytes window;
    uint8_t buffer[WINDOW_SIZE];
};

static struct usp_instruction decode(struct scan *scan, uint64_t pc)
{
    if (pc - scan->window_start + USP_LONGEST_INSTRUCTION > scan->window.size ||
        pc < scan->window_start) {
        scan->window_start = pc;
        scan->window = usp_snapshot_code(scan->snapshot, pc, sizeof scan->buffer, scan->buffer);
    }
    uint64_t offset = pc - scan->window_start;
    struct usp_instruction instruction;
    scan->arch->decode(usp_bytes_from(scan->window, offset), pc, &instruction);
    return instruction;
}

static struct origin on_stack(const struct path *path, int32_t offset)
{
    if (path->has_stored_top && !offset)
        return path->top;
    int32_t place = path->sp + offset;
    return (struct origin){path->has_lost_sp || place < 0 ? UNKNOWN : ON_STACK, place};
}

static void start_row(struct scan *scan, int32_t cfa_offset)
{
    scan->row = (struct usp_row){.ra = scan->arch->ra, .via = USP_VIA_CODE_ANALYSIS};
    scan->row.rules.cfa = (struct usp_cfa_rule){
        .kind = USP_CFA_REGISTER, .number = scan->arch->sp, .offset = cfa_offset};
}

static void save_at(struct scan *scan, unsigned number, int32_t offset)
{
    scan->row.rules.registers[number] =
        (struct usp_register_rule){.where = USP_AT_CFA, .offset = offset};
}

/* Builds the row for a path that has the return address where a call would have put it. */
static enum verdict at_entry(struct scan *scan, const struct path *path, enum verdict verdict)
{
    const struct usp_arch *arch = scan->arch;
    struct origin origin =
        usp_has_link_register(arch) ? path->registers[arch->link_register] : on_stack(path, 0);
    if (origin.kind == UNKNOWN)
        return DEAD_END;
    start_row(scan, origin.kind == ON_STACK ? origin.place + WORD : 0);
    if (origin.kind == ON_STACK)
        save_at(scan, arch->ra, -WORD);
    else if (origin.place != arch->ra)
        scan->row.rules.registers[arch->ra] =
            (struct usp_register_rule){.where = USP_IN_REGISTER, .number = (uint16_t)origin.place};
    return verdict;
}

/* Builds the row for a path that has pushed the frame record, but still has the caller's FP. */
static enum verdict at_frame_record(struct scan *scan, struct origin record)
{
    if (record.kind != ON_STACK)
        return DEAD_END;
    start_row(scan, record.place + 2 * WORD);
    save_at(scan, scan->arch->fp, -2 * WORD);
    save_at(scan, scan->arch->ra, -WORD);
    return LACKS_FRAME;
}

static void clobber(const struct usp_arch *arch, struct path *path, unsigned number)
{
    path->registers[number].kind = UNKNOWN;
    if (number == arch->sp) {
        path->has_lost_sp = true;
        path->has_stored_top = false;
    }
}

static enum verdict apply_operation(struct scan *scan, struct path *path,
                                    struct usp_operation operation, bool *has_pushed)
{
    const struct usp_arch *arch = scan->arch;
    bool is_of_stack = operation.base == arch->sp;
    bool has_value = operation.value < USP_MAX_REGISTERS;
    if (operation.kind == USP_OP_STORE && is_of_stack) {
        if (operation.value == arch->fp)
            return at_entry(scan, path, LACKS_FRAME);
        *has_pushed = operation.offset == -WORD;
        if (operation.offset <= 0)
            path->top = has_value ? path->registers[operation.value] : (struct origin){0};
        path->has_stored_top |= !operation.offset;
    }
    if (operation.kind == USP_OP_STORE || operation.kind == USP_OP_COMPARE || !has_value)
        return GOES_ON;
    if (operation.value == arch->fp)
        return operation.kind == USP_OP_SET && is_of_stack
                   ? at_frame_record(scan, on_stack(path, operation.offset))
                   : HAS_FRAME;
    if (operation.value == arch->sp && operation.base == arch->fp)
        return HAS_FRAME;
    if (operation.kind == USP_OP_SET && operation.value == arch->sp && is_of_stack) {
        path->sp += operation.offset;
        path->has_stored_top = *has_pushed;
    } else if (operation.kind == USP_OP_LOAD && is_of_stack && operation.value != arch->sp) {
        path->registers[operation.value] = on_stack(path, operation.offset);
    } else {
        clobber(arch, path, operation.value);
    }
    return GOES_ON;
}

static void branch_to(struct scan *scan, const struct path *path, uint64_t target)
{
    for (size_t i = 0; i < scan->path_count; i++)
        if (scan->paths[i].pc == target)
            return;
    if (scan->path_count < MOST_PATHS) {
        scan->paths[scan->path_count] = *path;
        scan->paths[scan->path_count++].pc = target;
    }
}

static enum verdict step(struct scan *scan, struct path *path)
{
    struct usp_instruction instruction = decode(scan, path->pc);
    bool has_pushed = false;
    for (size_t i = 0; i < USP_MOST_OPERATIONS && instruction.operations[i].kind; i++) {
        enum verdict verdict = apply_operation(scan, path, instruction.operations[i], &has_pushed);
        if (verdict)
            return verdict;
    }
    if (instruction.flow == USP_FLOW_CALL)
        return path->pc < scan->prologue_end ? at_entry(scan, path, LACKS_FRAME) : HAS_FRAME;
    if (instruction.flow == USP_FLOW_RETURN)
        return at_entry(scan, path, LACKS_FRAME);
    USP_EACH_BIT (number, instruction.clobbered)
        clobber(scan->arch, path, (unsigned)number);
    if (instruction.target)
        branch_to(scan, path, instruction.target);
    if (instruction.flow == USP_FLOW_JUMP && !instruction.target)
        return at_entry(scan, path, MAY_LACK_FRAME);
    path->pc += instruction.length;
    return usp_instruction_goes_on(&instruction) ? GOES_ON : DEAD_END;
}

bool usp_v8_lacks_frame(const struct usp_snapshot *snapshot, uint64_t pc, uint64_t prologue_end,
                        struct usp_row *row)
{
    struct scan scan = {.snapshot = snapshot,
                        .arch = snapshot->arch,
                        .prologue_end = prologue_end,
                        .paths = {{.pc = pc}},
                        .path_count = 1};
    for (int32_t number = 0; number < USP_MAX_REGISTERS; number++)
        scan.paths[0].registers[number] = (struct origin){IN_REGISTER, number};
    bool may_lack_frame = false;
    size_t budget = MOST_INSTRUCTIONS;
    for (size_t i = 0; i < scan.path_count; i++) {
        struct path path = scan.paths[i];
        enum verdict verdict = GOES_ON;
        for (; budget && !verdict; budget--)
            verdict = step(&scan, &path);
        if (verdict == LACKS_FRAME || (verdict == MAY_LACK_FRAME && !may_lack_frame))
            *row = scan.row;
        if (verdict == LACKS_FRAME || verdict == HAS_FRAME)
            return verdict == LACKS_FRAME;
        may_lack_frame |= verdict == MAY_LACK_FRAME;
    }
    return may_lack_frame;
}
