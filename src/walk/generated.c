#include "walk/generated.h"

#include "base/cursor.h"
#include "cfi/code/lookahead.h"
#include "rule/step.h"
#include "walk/borrowed_frame.h"
#include "walk/lost_base.h"

enum {
    BLOCK_SIZE = 2048,
    BLOCKS = 8,
    LONGEST_STUB = 8,
    MOVABS_LENGTH = 10, /* it loads a constant too wide for the decoder to describe */
    LARGEST_SEARCHED_FRAME = 4096,
    LONGEST_CHAIN = 256, /* in frames */
    MOST_TRIAL_STEPS = 1 << 16,
    LONGEST_WRAPPER = 32, /* in instructions */
};

struct reader {
    const struct usp_slow_path *path;
    uint64_t host; /* an address in a native function, to whose middle the code jumps; or 0 */
    struct block {
        uint64_t address;
        struct usp_bytes code;
        uint8_t buffer[BLOCK_SIZE + USP_LONGEST_INSTRUCTION];
    } blocks[BLOCKS];
};

static struct usp_bytes code_at(struct reader *reader, const struct usp_mapping *mapping,
                                uint64_t address)
{
    struct block *block = &reader->blocks[address / BLOCK_SIZE % BLOCKS];
    uint64_t start = USP_MAX(address - address % BLOCK_SIZE, mapping->addresses.start);
    if (block->address != start) {
        block->address = start;
        block->code =
            usp_snapshot_code(reader->path->snapshot, start, sizeof block->buffer, block->buffer);
    }
    return usp_bytes_from(block->code, address - start);
}

/* x86 can push and pop a local. The decoder leaves that out, and here it passes through the PC. */
static void describe_local_transfer(const struct usp_arch *arch, struct usp_bytes code,
                                    struct usp_instruction *instruction)
{
    enum {
        PUSH = 0xff,
        POP = 0x8f,
        FROM_SP = 0x24,
        SHORT_OFFSET = 0x44,
        LONG_OFFSET = 0x84,
    };
    struct usp_cursor cursor = usp_cursor_over(code);
    uint8_t opcode = usp_read_u8(&cursor);
    uint8_t form = usp_read_u8(&cursor) - (opcode == PUSH ? 6 << 3 : 0);
    if ((opcode != PUSH && opcode != POP) || (form != SHORT_OFFSET && form != LONG_OFFSET) ||
        usp_read_u8(&cursor) != FROM_SP)
        return;
    int64_t local = usp_read_signed(&cursor, form == LONG_OFFSET ? sizeof(int32_t) : 1);
    int word = arch->word_size;
    memset(instruction->operations, 0, sizeof instruction->operations);
    usp_instruction_add(instruction, USP_OP_LOAD, arch->ra, arch->sp, opcode == PUSH ? local : 0);
    usp_instruction_add(instruction, USP_OP_STORE, arch->ra, arch->sp,
                        opcode == PUSH ? -word : local + word);
    usp_instruction_add(instruction, USP_OP_SET, arch->sp, arch->sp, opcode == PUSH ? -word : word);
}

static struct usp_instruction fetch(void *context, uint64_t pc)
{
    struct reader *reader = context;
    const struct usp_snapshot *snapshot = reader->path->snapshot;
    uint64_t address = usp_without_mode(snapshot->arch, pc);
    const struct usp_mapping *mapping = usp_space_find(snapshot->space, address);
    struct usp_instruction instruction = {
        .flow = USP_FLOW_STOP, .length = 1, .target_register = USP_NO_REGISTER};
    if (!mapping || reader->host)
        return instruction;
    if (usp_mapping_is_generated(mapping)) {
        struct usp_bytes code = code_at(reader, mapping, address);
        usp_decode_for_flow(snapshot->arch, code, pc, &instruction);
        if (!usp_has_link_register(snapshot->arch))
            describe_local_transfer(snapshot->arch, code, &instruction);
    } else if (usp_is_recorded(reader->path->cache, snapshot->space, address)) {
        if (usp_function_around(snapshot->space, address).start == address)
            instruction.flow = USP_FLOW_RETURN; /* a tail call comes to the same */
        else
            reader->host = address;
    }
    return instruction;
}

enum usp_end usp_leave_generated_code(struct usp_slow_path *path, enum usp_end otherwise)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    struct reader reader;
    reader.path = path;
    reader.host = 0;
    for (size_t i = 0; i < BLOCKS; i++)
        reader.blocks[i].address = UINT64_MAX;
    struct usp_lookahead task = {
        .arch = snapshot->arch, .trusts_stubs = true, .fetch = fetch, .context = &reader};
    struct usp_row row;
    uint64_t pc = usp_frame_code(snapshot, usp_slow_path_frame(path), &path->state.registers);
    if (!usp_look_far_ahead(&task, pc, &row) &&
        !(reader.host && usp_find_borrowed_frame(path, reader.host, &row)))
        return otherwise;
    enum usp_end end = usp_slow_path_try(path, &row, 0);
    return usp_end_is_final(end) || end == USP_END_STACK_COPY_SHORT ? end : otherwise;
}

/* Whether the function soon jumps through a pointer, and is no PLT's stub. */
static bool is_wrapper(const struct usp_snapshot *snapshot, uint64_t pc)
{
    const struct usp_mapping *mapping = usp_space_find(snapshot->space, pc);
    uint64_t file_address;
    if (!mapping || !usp_mapping_file_address(mapping, pc, &file_address))
        return false;
    const struct usp_section *section =
        usp_object_code_section(mapping->module->object, file_address);
    if (section && strstr(section->name, "plt"))
        return false;
    uint64_t end = usp_function_around(snapshot->space, usp_without_mode(snapshot->arch, pc)).end;
    for (unsigned i = 0; i < LONGEST_WRAPPER && pc < end; i++) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, pc);
        if (next.flow == USP_FLOW_JUMP && !next.target)
            return true;
        pc += next.length;
    }
    return false;
}

/* The state of a caller that has the path's FP. */
static struct usp_step_state caller_at(const struct usp_slow_path *path, uint64_t pc, uint64_t sp)
{
    return (struct usp_step_state){.pc = pc,
                                   .sp = sp,
                                   .fp = path->state.registers.value[path->snapshot->arch->fp],
                                   .address_mask = path->state.address_mask,
                                   .fp_known = true};
}

/* The recorded rule for the call that `state` returns from. False if there is none. */
static bool find_recorded_rule(const struct usp_slow_path *path, const struct usp_step_state *state,
                               uint64_t *call, struct usp_rule *rule)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    *call = usp_without_mode(snapshot->arch, state->pc) - 1;
    if (!usp_is_recorded(path->cache, snapshot->space, *call) ||
        usp_rule_cache_landing(path->cache, snapshot, state->pc, false) != USP_LANDING_AFTER_CALL)
        return false;
    *rule = usp_rule_cache_rule(path->cache, snapshot->space, *call)->rule;
    return true;
}

/*
 * Whether the records lead from `state` to a frame that can have set FP to what it is now. If so,
 * `call` is the call that this frame made.
 */
static bool leads_to_owner(const struct usp_slow_path *path, struct usp_step_state state,
                           unsigned *steps, uint64_t *call)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    unsigned word_size = snapshot->arch->word_size;
    uint64_t fp = state.fp;
    struct usp_rule rule;
    while (++*steps < MOST_TRIAL_STEPS && state.sp <= fp && state.fp == fp &&
           find_recorded_rule(path, &state, call, &rule)) {
        if (usp_rule_has_frame_record(&rule, word_size))
            return true;
        if (usp_step(&rule, word_size, &snapshot->memory, &state) != USP_STEPPED)
            break;
    }
    return false;
}

/* FP may be one that a native caller has set, and that the generated code has left alone. */
static bool frame_pointer_may_be_callers(const struct usp_slow_path *path)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    const struct usp_arch *arch = snapshot->arch;
    uint64_t fp = path->state.registers.value[arch->fp];
    uint64_t sp = path->state.registers.value[arch->sp];
    uint64_t mask = path->state.address_mask;
    uint64_t word;
    uint64_t outer_callee;
    if (!usp_memory_read(&snapshot->memory, fp + arch->word_size, arch->word_size, &word) ||
        !usp_is_recorded(path->cache, snapshot->space, usp_without_mode(arch, word & mask) - 1))
        return false;
    usp_landing_at(snapshot, word & mask, &outer_callee);
    unsigned steps = 0;
    for (uint64_t slot = sp; slot < fp && slot - sp < LARGEST_SEARCHED_FRAME &&
                             usp_memory_read(&snapshot->memory, slot, arch->word_size, &word);
         slot += arch->word_size) {
        struct usp_step_state caller = caller_at(path, word & mask, slot + arch->word_size);
        uint64_t call;
        uint64_t callee;
        struct usp_rule rule;
        if (!find_recorded_rule(path, &caller, &call, &rule))
            continue;
        /* A link register may be saved anywhere in a frame, so each size of frame is tried. */
        bool is_sp_known =
            !usp_has_link_register(arch) || usp_rule_has_frame_record(&rule, arch->word_size);
        uint64_t last_sp = is_sp_known ? caller.sp : USP_MIN(fp, slot + LARGEST_SEARCHED_FRAME);
        for (; caller.sp <= last_sp && steps < MOST_TRIAL_STEPS; caller.sp += arch->word_size)
            if (leads_to_owner(path, caller, &steps, &call) &&
                usp_landing_at(snapshot, caller.pc, &callee) == USP_LANDING_AFTER_CALL &&
                (!callee || is_wrapper(snapshot, callee)) &&
                (!outer_callee || usp_call_may_lead_to(snapshot, outer_callee, call)))
                return true;
    }
    return steps >= MOST_TRIAL_STEPS;
}

/*
 * If FP points to a frame record, one of the true callers has put it there, or else the generated
 * code has. In that case the code has a frame, and what lies on top of it is stale.
 */
static bool is_refuted_by_frame_pointer(const struct usp_slow_path *path,
                                        const struct usp_registers *caller)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    const struct usp_arch *arch = snapshot->arch;
    struct usp_step_state state = caller_at(path, caller->pc, caller->value[arch->sp]);
    uint64_t fp = state.fp;
    uint64_t return_address;
    if (!usp_register_known(caller, arch->fp) ||
        !usp_memory_read(&snapshot->memory, fp + arch->word_size, arch->word_size,
                         &return_address) ||
        usp_rule_cache_landing(path->cache, snapshot, return_address, false) == USP_LANDING_NO_CALL)
        return false;
    uint64_t call;
    struct usp_rule rule;
    for (unsigned i = 0; i < LONGEST_CHAIN && state.sp <= fp && state.fp == fp &&
                         find_recorded_rule(path, &state, &call, &rule);
         i++) {
        uint64_t distance = fp - state.sp;
        if (rule.cfa == USP_RULE_FP ||
            (rule.cfa == USP_RULE_SP && distance < (uint64_t)rule.cfa_offset)) {
            struct usp_range possible = usp_frame_size_of(path, call, arch->fp).distances;
            return possible.end ? !usp_range_holds(possible, distance) : rule.cfa == USP_RULE_SP;
        }
        if (usp_step(&rule, arch->word_size, &snapshot->memory, &state) != USP_STEPPED)
            break;
    }
    return false;
}

/* A stub jumps to a fixed place. Code that cannot be read may be one too. */
static bool may_be_stub(const struct usp_slow_path *path)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    const struct usp_registers *registers = &path->state.registers;
    uint64_t pc = usp_slow_path_frame(path)->address;
    uint64_t written = 0;
    uint64_t constants = 0;
    uint8_t byte;
    for (unsigned i = 0; i < LONGEST_STUB; i++) {
        if (!usp_snapshot_code(snapshot, pc, sizeof byte, &byte).size)
            return true;
        struct usp_instruction next = usp_snapshot_instruction(snapshot, pc);
        unsigned number = next.target_register;
        if (next.flow == USP_FLOW_JUMP && number == USP_NO_REGISTER)
            return next.target || next.through_fixed_slot;
        if (next.flow == USP_FLOW_JUMP && (written & USP_BIT(number)))
            return constants & USP_BIT(number);
        if (next.flow != USP_FLOW_NEXT)
            return next.flow == USP_FLOW_JUMP && usp_register_known(registers, number) &&
                   usp_function_around(snapshot->space, registers->value[number]).start ==
                       registers->value[number];
        uint64_t changed = usp_instruction_may_write(snapshot->arch, &next);
        bool is_constant =
            next.operations[0].kind == USP_OP_CONSTANT || next.length == MOVABS_LENGTH;
        written |= changed;
        constants = is_constant ? constants | changed : constants & ~changed;
        pc += next.length;
    }
    return false;
}

bool usp_guess_is_unsafe(const struct usp_slow_path *path, const struct usp_row *row)
{
    const struct usp_snapshot *snapshot = path->snapshot;
    if (row->via == USP_VIA_FRAME_POINTER)
        return frame_pointer_may_be_callers(path);
    /* The row takes the word on top of the stack. Native code calls a stub through a pointer. */
    struct usp_full_state caller = path->state;
    uint64_t callee;
    if (usp_has_link_register(snapshot->arch) ||
        usp_full_step(snapshot->arch, row, 0, &snapshot->memory, &caller) ||
        !usp_is_recorded(path->cache, snapshot->space, caller.registers.pc - 1))
        return false;
    usp_landing_at(snapshot, caller.registers.pc, &callee);
    const struct usp_mapping *called = usp_space_find(snapshot->space, callee);
    return (called && !usp_mapping_is_generated(called)) || !may_be_stub(path) ||
           is_refuted_by_frame_pointer(path, &caller.registers);
}
