#include "walk/landing.h"

#include "base/cursor.h"
#include "walk/planted_label.h"

struct usp_range usp_function_around(const struct usp_space *space, uint64_t address)
{
    const struct usp_mapping *mapping = usp_space_find(space, address);
    uint64_t file_address;
    struct usp_range function;
    if (!mapping || !usp_mapping_file_address(mapping, address, &file_address) ||
        !usp_lazy_table_extent(mapping->module->table, file_address, &function))
        return (struct usp_range){0};
    return (struct usp_range){address - (file_address - function.start),
                              address + (function.end - file_address)};
}

/* `before` ends at `address`. Code cannot be decoded backwards, so each length is tried. */
static bool ends_in_call(const struct usp_snapshot *snapshot, struct usp_bytes before,
                         uint64_t address, uint64_t *callee)
{
    for (const uint8_t *length = snapshot->arch->call_lengths; *length; length++) {
        struct usp_instruction call;
        snapshot->arch->decode(usp_slice(before, before.size - *length, *length), address - *length,
                               &call);
        if (call.flow == USP_FLOW_CALL && call.length == *length &&
            (!call.target || usp_space_find(snapshot->space, call.target))) {
            *callee = call.target;
            return true;
        }
    }
    return false;
}

/*
 * When a context's function returns, glibc finds the next context through a preserved register. On
 * x86 it loads SP from that. Elsewhere it passes it to setcontext, with a jump, unless it is null.
 */
static bool abandons_stack(const struct usp_snapshot *snapshot, uint64_t address)
{
    const struct usp_arch *arch = snapshot->arch;
    static const uint8_t i386_start[] = {0x8d, 0x24, 0x9c}; /* lea (%esp,%ebx,4), %esp */
    if (arch == &usp_arch_i386)
        return usp_snapshot_code_is(snapshot, address,
                                    (struct usp_bytes){i386_start, sizeof i386_start});
    struct usp_instruction first = usp_snapshot_instruction(snapshot, address);
    if (first.flow == USP_FLOW_NEXT && !first.clobbered && !first.operations[0].kind) {
        address += first.length; /* past a branch target's mark */
        first = usp_snapshot_instruction(snapshot, address);
    }
    const struct usp_operation *move = &first.operations[0];
    if (move->kind != USP_OP_SET || move->base == arch->fp ||
        !(arch->callee_saved & USP_BIT(move->base)))
        return false;
    return usp_has_link_register(arch)
               ? move->value == arch->result_register &&
                     usp_snapshot_instruction(snapshot, address + first.length).flow ==
                         USP_FLOW_BRANCH
               : move->value == arch->sp;
}

enum usp_landing usp_landing_at(const struct usp_snapshot *snapshot, uint64_t address,
                                uint64_t *callee)
{
    uint8_t buffer[USP_LONGEST_INSTRUCTION + 1];
    uint64_t code = usp_without_mode(snapshot->arch, address);
    *callee = 0;
    if (usp_snapshot_trampoline(snapshot, address).size)
        return USP_LANDING_SIGNAL_TRAMPOLINE;
    const struct usp_mapping *mapping = usp_space_find(snapshot->space, code - 1);
    if (!mapping)
        return USP_LANDING_NO_CALL;
    size_t size = USP_MIN(code - mapping->addresses.start, sizeof buffer);
    struct usp_bytes before = usp_snapshot_code(snapshot, code - size, size, buffer);
    if (before.size < size)
        return mapping->module->object ? USP_LANDING_NO_CALL : USP_LANDING_UNSEEN;
    bool after_call = ends_in_call(snapshot, before, address, callee);
    bool is_entry = usp_function_around(snapshot->space, code).start == code;
    if ((is_entry || !after_call) && abandons_stack(snapshot, address))
        return USP_LANDING_CONTEXT_START;
    if (!after_call && usp_is_planted_label(snapshot, address))
        return USP_LANDING_CONTEXT_START;
    return after_call ? USP_LANDING_AFTER_CALL : is_entry ? USP_LANDING_ENTRY : USP_LANDING_NO_CALL;
}

/* On i386 that code is no function. It follows makecontext's CFI, and ends with a trap. */
static bool is_in_i386_context_start(const struct usp_snapshot *snapshot, uint64_t address)
{
    enum {
        LARGEST_START = 64
    };
    uint64_t pc = address;
    while (!abandons_stack(snapshot, pc))
        if (address - --pc == LARGEST_START)
            return false;
    for (;;) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, pc);
        pc += next.length;
        if (pc > address || next.flow == USP_FLOW_STOP || next.flow == USP_FLOW_RETURN)
            return pc > address;
    }
}

bool usp_is_in_context_start(const struct usp_snapshot *snapshot, uint64_t address)
{
    uint64_t callee;
    uint64_t start = usp_function_around(snapshot->space, address).start;
    if (!start && snapshot->arch == &usp_arch_i386)
        return is_in_i386_context_start(snapshot, address);
    return start && usp_landing_at(snapshot, start, &callee) == USP_LANDING_CONTEXT_START;
}

bool usp_call_may_lead_to(const struct usp_snapshot *snapshot, uint64_t callee, uint64_t address)
{
    enum {
        LONGEST_STUB = 24
    };
    uint64_t start = usp_function_around(snapshot->space, address).start;
    for (unsigned i = 0; i < LONGEST_STUB && callee != start; i++) {
        struct usp_instruction instruction = usp_snapshot_instruction(snapshot, callee);
        if (instruction.flow == USP_FLOW_JUMP && !instruction.target)
            return true;
        if (instruction.flow == USP_FLOW_CALL || instruction.flow == USP_FLOW_RETURN ||
            instruction.flow == USP_FLOW_STOP)
            return false;
        if (instruction.flow == USP_FLOW_BRANCH && instruction.target - start <= address - start)
            return true; /* as where a function picks its variant for the CPU */
        callee =
            instruction.flow == USP_FLOW_JUMP ? instruction.target : callee + instruction.length;
    }
    return callee == start;
}

bool usp_is_generated(const struct usp_space *space, uint64_t address)
{
    const struct usp_mapping *mapping = usp_space_find(space, address);
    return mapping && usp_mapping_is_generated(mapping);
}

/* Only a jump through a pointer can. It may be in the callee, or in a function that it jumps to. */
bool usp_may_jump_to_generated_code(const struct usp_snapshot *snapshot, uint64_t callee)
{
    enum {
        MOST_FUNCTIONS = 8,
        MOST_INSTRUCTIONS = 4096,
    };
    uint64_t entries[MOST_FUNCTIONS] = {callee};
    size_t count = 1;
    unsigned steps = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t code = usp_without_mode(snapshot->arch, entries[i]);
        struct usp_range function = usp_function_around(snapshot->space, code);
        if (!function.end)
            return true;
        for (uint64_t pc = function.start + (entries[i] - code); pc < function.end;) {
            struct usp_instruction next = usp_snapshot_instruction(snapshot, pc);
            pc += next.length;
            if (++steps > MOST_INSTRUCTIONS)
                return true;
            if ((next.flow != USP_FLOW_JUMP && next.flow != USP_FLOW_BRANCH) ||
                usp_range_holds(function, next.target))
                continue;
            uint64_t target = usp_without_mode(snapshot->arch, next.target);
            uint64_t start = usp_function_around(snapshot->space, target).start;
            bool is_known = false;
            for (size_t j = 0; j < count; j++)
                is_known |= usp_without_mode(snapshot->arch, entries[j]) == start;
            if (!start || (!is_known && count == MOST_FUNCTIONS))
                return true;
            if (!is_known)
                entries[count++] = start + (next.target - target);
        }
    }
    return false;
}
