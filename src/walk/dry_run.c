#include "walk/dry_run.h"

static void set(const struct usp_arch *arch, unsigned number, bool is_known, uint64_t value,
                struct usp_dry_run *run)
{
    usp_register_set(&run->registers, number,
                     arch->word_size == sizeof(uint32_t) ? (uint32_t)value : value);
    if (!is_known)
        run->registers.known &= ~USP_BIT(number);
}

static bool load(const struct usp_arch *arch, const struct usp_memory *memory,
                 const struct usp_dry_run *run, uint64_t address, uint64_t *value)
{
    for (size_t i = run->store_count; i-- > 0;) {
        *value = run->stores[i].value;
        if (run->stores[i].address == address)
            return run->stores[i].is_known;
    }
    /* Once the list is full, a store may have been left out. */
    return run->store_count < USP_MOST_DRY_STORES &&
           usp_memory_read(memory, address, arch->word_size, value);
}

static void operate(const struct usp_arch *arch, const struct usp_memory *memory,
                    const struct usp_operation *operation, struct usp_dry_run *run)
{
    const struct usp_registers *registers = &run->registers;
    bool has_base = usp_register_known(registers, operation->base);
    bool has_value = usp_register_known(registers, operation->value);
    uint64_t base = has_base ? registers->value[operation->base] : 0;
    uint64_t value = has_value ? registers->value[operation->value] : 0;
    uint64_t offset = (uint64_t)(int64_t)operation->offset;
    switch (operation->kind) {
    case USP_OP_SET:
        return set(arch, operation->value, has_base, base + offset, run);
    case USP_OP_CONSTANT:
        return set(arch, operation->value, true, offset, run);
    case USP_OP_ADD:
        return set(arch, operation->value, has_base && has_value, value + base * offset, run);
    case USP_OP_LOAD:
        has_value = has_base && load(arch, memory, run, base + offset, &value);
        return set(arch, operation->value, has_value, value, run);
    case USP_OP_STORE:
        if (has_base && run->store_count < USP_MOST_DRY_STORES)
            run->stores[run->store_count++] =
                (struct usp_dry_store){base + offset, value, has_value};
        return;
    default:
        return;
    }
}

static bool jump_through(unsigned number, struct usp_dry_run *run)
{
    bool is_known = usp_register_known(&run->registers, number);
    run->registers.pc = is_known ? run->registers.value[number] : 0;
    return is_known;
}

bool usp_dry_run_return(const struct usp_arch *arch, const struct usp_memory *memory,
                        struct usp_dry_run *run)
{
    if (usp_has_link_register(arch))
        return jump_through(arch->link_register, run);
    uint64_t *sp = &run->registers.value[arch->sp];
    *sp += arch->word_size;
    return usp_register_known(&run->registers, arch->sp) &&
           load(arch, memory, run, *sp - arch->word_size, &run->registers.pc);
}

bool usp_dry_run_step(const struct usp_arch *arch, const struct usp_memory *memory,
                      const struct usp_instruction *instruction, struct usp_dry_run *run)
{
    struct usp_registers *registers = &run->registers;
    bool had_link = usp_register_known(registers, arch->link_register);
    uint64_t link = had_link ? registers->value[arch->link_register] : 0;
    struct usp_operation operations[USP_MOST_SPELLED_OPERATIONS];
    size_t count = usp_instruction_spell(instruction, operations);
    if (instruction->flow == USP_FLOW_CALL || instruction->flow == USP_FLOW_STOP)
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct usp_operation *operation = &operations[i];
        operate(arch, memory, operation, run);
        run->has_switched |= operation->value == arch->sp &&
                             (operation->kind == USP_OP_LOAD ||
                              (operation->kind == USP_OP_SET && operation->base != arch->sp &&
                               operation->base != arch->fp));
        if (instruction->is_conditional && operation->kind != USP_OP_STORE)
            registers->known &= ~USP_BIT(operation->value);
    }
    registers->known &= ~(uint64_t)instruction->clobbered;
    if (instruction->flow == USP_FLOW_JUMP && instruction->target) {
        registers->pc = instruction->target;
    } else if (instruction->flow != USP_FLOW_JUMP && instruction->flow != USP_FLOW_RETURN) {
        registers->pc += instruction->length;
    } else if (instruction->flow == USP_FLOW_JUMP ||
               instruction->target_register != USP_NO_REGISTER) {
        return jump_through(instruction->target_register, run);
    } else {
        bool is_known = usp_dry_run_return(arch, memory, run);
        registers->value[arch->sp] += instruction->released;
        /* arm pops the PC, which its decoder describes as a pop of the link register. */
        if (usp_has_link_register(arch))
            set(arch, arch->link_register, had_link, link, run);
        return is_known;
    }
    return true;
}
