#include "cfi/ocaml_rows.h"

#include "arch/instruction.h"
#include "arch/x86_64.h"
#include "object/symbols.h"

enum {
    WORD = 8,
    LONGEST_STACK_CHECK = 32,
    LONGEST_WAY_TO_POP = 3,
};

/* Each names the state before an instruction. */
enum stage {
    ORDINARY,
    FIBER_ENTERED, /* SP is at the frame record with which the fiber was left */
    FP_POPPED,
    /* push $size; call caml_call_realloc_stack; pop %r10; jmp back. The frame is not yet built. */
    GROWTH_PUSH,
    GROWTH_CALL,
    GROWTH_POP,
    GROWTH_JUMP,
    /* SP is at the handler's trap frame: the older trap frame, and the handler's address. */
    RAISE_UNLINK,
    RAISE_LEAVE,
    RAISE_JUMP,
};

static const uint8_t cfa_offsets[] = {
    [FIBER_ENTERED] = 2 * WORD, [FP_POPPED] = WORD,      [GROWTH_PUSH] = WORD,
    [GROWTH_CALL] = 2 * WORD,   [GROWTH_POP] = 2 * WORD, [GROWTH_JUMP] = WORD,
    [RAISE_UNLINK] = 2 * WORD,  [RAISE_LEAVE] = WORD,    [RAISE_JUMP] = 0,
};

bool usp_needs_ocaml_mending(const struct usp_object *object)
{
    /* ocamlopt exports every symbol, for the sake of plug-ins. */
    return object->arch == &usp_arch_x86_64 &&
           (usp_object_defines(object, "caml_call_realloc_stack", 0) ||
            usp_object_defines(object, "caml_plugin_header", 0));
}

static struct usp_instruction decode(const struct usp_object *object, uint64_t *address)
{
    struct usp_instruction instruction;
    object->arch->decode(usp_object_code_at(object, *address), *address, &instruction);
    *address += instruction.length;
    return instruction;
}

/* The bytes that it adds to SP. */
static int sp_change(const struct usp_arch *arch, const struct usp_instruction *instruction)
{
    for (size_t i = 0; i < USP_MOST_OPERATIONS; i++) {
        const struct usp_operation *move = &instruction->operations[i];
        if (move->kind == USP_OP_SET && move->value == arch->sp && move->base == arch->sp)
            return move->offset;
    }
    return 0;
}

/* `next` is the address after `first`. */
static bool starts_growth(const struct usp_ocaml_mender *mender,
                          const struct usp_instruction *first, uint64_t next)
{
    const struct usp_object *object = mender->object;
    if (first->operations[0].kind != USP_OP_STORE ||
        first->operations[0].value != USP_NO_REGISTER || sp_change(object->arch, first) != -WORD ||
        decode(object, &next).flow != USP_FLOW_CALL)
        return false;
    struct usp_instruction pop = decode(object, &next);
    struct usp_instruction jump = decode(object, &next);
    return pop.operations[0].kind == USP_OP_LOAD && pop.operations[0].value == USP_R10 &&
           jump.flow == USP_FLOW_JUMP && jump.target - mender->function_start < LONGEST_STACK_CHECK;
}

static bool pops_into_memory(const struct usp_arch *arch, const struct usp_instruction *instruction)
{
    return instruction->operations[0].kind == USP_OP_SET && !instruction->clobbered &&
           sp_change(arch, instruction) == WORD;
}

static bool pops_fp(const struct usp_arch *arch, const struct usp_instruction *instruction)
{
    const struct usp_operation *load = &instruction->operations[0];
    return load->kind == USP_OP_LOAD && load->value == arch->fp &&
           sp_change(arch, instruction) == WORD;
}

/* SP has just been loaded. The first pop from `next` on tells what it points to. */
static enum stage stage_on_other_stack(const struct usp_object *object, uint64_t next)
{
    for (unsigned i = 0; i < LONGEST_WAY_TO_POP; i++) {
        struct usp_instruction pop = decode(object, &next);
        if (pop.flow != USP_FLOW_NEXT || sp_change(object->arch, &pop))
            return pops_into_memory(object->arch, &pop) ? RAISE_UNLINK
                   : pops_fp(object->arch, &pop)        ? FIBER_ENTERED
                                                        : ORDINARY;
    }
    return ORDINARY;
}

static enum stage stage_after(const struct usp_object *object, const struct usp_row *row,
                              enum stage stage, const struct usp_instruction *instruction,
                              uint64_t next)
{
    const struct usp_arch *arch = object->arch;
    const struct usp_operation *first = &instruction->operations[0];
    /* C code is in the same file. Its rows say where FP is saved, which OCaml's never do. */
    if (!usp_instruction_goes_on(instruction) || row->rules.registers[arch->fp].where > USP_SAME)
        return ORDINARY;
    if (stage >= GROWTH_PUSH && stage < GROWTH_JUMP)
        return stage + 1;
    if (stage >= RAISE_UNLINK && stage < RAISE_JUMP)
        return stage + (sp_change(arch, instruction) == WORD);
    if (first->kind == USP_OP_LOAD && first->value == arch->sp && first->base != arch->sp)
        return stage_on_other_stack(object, next);
    if (pops_fp(arch, instruction))
        return row->rules.cfa.offset <= 2 * WORD ? FP_POPPED : ORDINARY;
    bool keeps_sp = !(usp_instruction_may_write(arch, instruction) & USP_BIT(arch->sp));
    return keeps_sp ? stage : ORDINARY;
}

static struct usp_row mended(const struct usp_arch *arch, const struct usp_row *row,
                             enum stage stage, const struct usp_instruction *instruction)
{
    struct usp_row result = *row;
    if (stage == ORDINARY || !usp_cfa_is_from(&row->rules.cfa, arch->sp))
        return result;
    result.rules.cfa.offset = cfa_offsets[stage];
    if (stage < RAISE_UNLINK)
        return result;
    result.interrupts_caller = true;
    if (stage == RAISE_JUMP)
        result.rules.registers[arch->ra] = (struct usp_register_rule){
            .where = USP_IN_REGISTER, .number = instruction->target_register};
    return result;
}

bool usp_mend_ocaml_row(void *context, const struct usp_row *row)
{
    struct usp_ocaml_mender *mender = context;
    const struct usp_object *object = mender->object;
    struct usp_row part = *row;
    /* caml_raise_exception does nothing more before it leaves, and C calls it. */
    struct usp_register_rule *fp = &part.rules.registers[object->arch->fp];
    if (mender->has_pushed_fp && !fp->where && usp_cfa_is_from(&row->rules.cfa, object->arch->sp) &&
        row->rules.cfa.offset == 2 * WORD)
        *fp = usp_saved_at(-2 * WORD);
    enum stage part_stage = ORDINARY;
    for (uint64_t next = row->addresses.start;
         next < row->addresses.end && usp_object_bytes_at(object, next).size;) {
        uint64_t address = next;
        struct usp_instruction instruction = decode(object, &next);
        mender->has_pushed_fp = address == mender->function_start &&
                                instruction.operations[0].kind == USP_OP_STORE &&
                                instruction.operations[0].value == object->arch->fp &&
                                sp_change(object->arch, &instruction) == -WORD;
        enum stage stage = starts_growth(mender, &instruction, next) ? GROWTH_PUSH : mender->stage;
        if (stage != part_stage) {
            part.addresses.end = address;
            if (part.addresses.start < address && !mender->visit(mender->context, &part))
                return false;
            part = mended(object->arch, row, stage, &instruction);
            part.addresses.start = address;
            part_stage = stage;
        }
        mender->stage = (uint8_t)stage_after(object, row, stage, &instruction, next);
    }
    return mender->visit(mender->context, &part);
}
