#include "walk/call_evidence.h"

enum {
    LARGEST_CALLEE = 2048,
    MOST_PASSES = 8,
    IS_REACHED = 1U << 30, /* beside x86's registers */
};

uint64_t usp_registers_kept_until(const struct usp_snapshot *snapshot, struct usp_range function,
                                  uint64_t address)
{
    uint32_t written[LARGEST_CALLEE] = {IS_REACHED};
    uint64_t size = function.end - function.start;
    bool has_changed = true;
    for (unsigned pass = 0; has_changed; pass++) {
        if (size > LARGEST_CALLEE || pass == MOST_PASSES)
            return 0;
        has_changed = false;
        for (uint64_t at = 0; at < size; at++) {
            if (!written[at])
                continue;
            struct usp_instruction next = usp_snapshot_instruction(snapshot, function.start + at);
            uint32_t after =
                written[at] | (uint32_t)usp_instruction_may_write(snapshot->arch, &next);
            uint64_t target = next.target - function.start;
            bool jumps = next.flow == USP_FLOW_JUMP || next.flow == USP_FLOW_BRANCH;
            if (jumps && target >= size) /* it may come back anywhere, with anything */
                return 0;
            if (jumps) {
                has_changed |= target <= at && (after & ~written[target]);
                written[target] |= after;
            }
            if (usp_instruction_goes_on(&next) && at + next.length < size)
                written[at + next.length] |= after;
        }
    }
    uint32_t there = written[address - function.start];
    return there ? ~(uint64_t)there : 0;
}

/* An unknown word plus a constant. Symbol 0 stands for zero. */
struct term {
    uint32_t symbol;
    int64_t offset;
};

struct trace {
    struct term registers[USP_MAX_REGISTERS];
    uint32_t symbol_count;
};

static struct term unknown(struct trace *trace)
{
    return (struct term){++trace->symbol_count, 0};
}

static void apply(struct trace *trace, const struct usp_operation *operation)
{
    if (operation->kind == USP_OP_STORE || operation->kind == USP_OP_COMPARE)
        return;
    struct term source = {0, operation->offset};
    if (operation->kind != USP_OP_CONSTANT) {
        source = trace->registers[operation->base];
        source.offset += operation->offset;
    }
    bool is_copy = operation->kind == USP_OP_SET || operation->kind == USP_OP_CONSTANT;
    trace->registers[operation->value] = is_copy ? source : unknown(trace);
}

bool usp_call_is_refuted(const struct usp_snapshot *snapshot, struct usp_range block, uint64_t kept)
{
    const struct usp_arch *arch = snapshot->arch;
    struct trace trace = {0};
    for (unsigned number = 0; number < arch->register_count; number++)
        trace.registers[number] = unknown(&trace);
    for (uint64_t address = block.start; address < block.end;) {
        struct usp_instruction next = usp_snapshot_instruction(snapshot, address);
        address += next.length;
        if (address >= block.end)
            break;
        for (size_t i = 0; i < USP_MOST_OPERATIONS && next.operations[i].kind; i++)
            apply(&trace, &next.operations[i]);
        /* A callee may pop its arguments. */
        uint64_t lost =
            usp_instruction_clobbers(arch, &next) |
            (next.flow == USP_FLOW_CALL && arch == &usp_arch_i386 ? USP_BIT(arch->sp) : 0);
        USP_EACH_BIT (number, lost)
            trace.registers[number] = unknown(&trace);
    }
    /* Only the low halves count, as a constant may have been extended either way. */
    const struct usp_registers *now = &snapshot->registers;
    kept &= now->known & (USP_BIT(arch->register_count) - 1) & ~USP_BIT(arch->pc);
    USP_EACH_BIT (number, kept) {
        struct term term = trace.registers[number];
        uint32_t base = (uint32_t)(now->value[number] - (uint64_t)term.offset);
        if (!term.symbol && base)
            return true;
        for (unsigned other = 0; other < number; other++)
            if ((kept & USP_BIT(other)) && trace.registers[other].symbol == term.symbol &&
                (uint32_t)(now->value[other] - (uint64_t)trace.registers[other].offset) != base)
                return true;
    }
    return false;
}
