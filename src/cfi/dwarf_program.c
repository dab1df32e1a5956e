/* Runs DW_CFA instructions (DWARF 5, section 6.4.2) to yield rows. */
#include "cfi/dwarf.h"

/* DWARF 5, table 7.29, and the vendors' additions. */
enum {
    DW_CFA_nop = 0x00,
    DW_CFA_set_loc = 0x01,
    DW_CFA_advance_loc1 = 0x02,
    DW_CFA_advance_loc2 = 0x03,
    DW_CFA_advance_loc4 = 0x04,
    DW_CFA_offset_extended = 0x05,
    DW_CFA_restore_extended = 0x06,
    DW_CFA_undefined = 0x07,
    DW_CFA_same_value = 0x08,
    DW_CFA_register = 0x09,
    DW_CFA_remember_state = 0x0a,
    DW_CFA_restore_state = 0x0b,
    DW_CFA_def_cfa = 0x0c,
    DW_CFA_def_cfa_register = 0x0d,
    DW_CFA_def_cfa_offset = 0x0e,
    DW_CFA_def_cfa_expression = 0x0f,
    DW_CFA_expression = 0x10,
    DW_CFA_offset_extended_sf = 0x11,
    DW_CFA_def_cfa_sf = 0x12,
    DW_CFA_def_cfa_offset_sf = 0x13,
    DW_CFA_val_offset = 0x14,
    DW_CFA_val_offset_sf = 0x15,
    DW_CFA_val_expression = 0x16,
    DW_CFA_MIPS_advance_loc8 = 0x1d,
    DW_CFA_AARCH64_negate_ra_state_with_pc = 0x2c,
    DW_CFA_AARCH64_negate_ra_state = 0x2d,
    DW_CFA_GNU_args_size = 0x2e,
    DW_CFA_GNU_negative_offset_extended = 0x2f,
    /* These three hold their first operand in the low bits. */
    DW_CFA_advance_loc = 0x40,
    DW_CFA_offset = 0x80,
    DW_CFA_restore = 0xc0,
    OPERAND_MASK = 0x3f,
};

enum {
    MOST_REMEMBERED = 128
};

struct machine {
    const struct usp_dwarf_section *section;
    const struct usp_dwarf_cie *cie;
    unsigned register_count;
    struct usp_cursor code;
    struct usp_range function;
    struct usp_row *row; /* apart, so that the rest can stay in registers */
    uint64_t just_saved; /* the registers that were given a slot at this address */
    usp_row_visitor *visit;
    void *context;
    bool stopped;
    const char *damage;
    size_t remembered_count;
    struct usp_frame_rules *remembered;
};

USP_INLINE void stop(struct machine *machine, const char *damage)
{
    machine->stopped = true;
    machine->damage = damage;
}

/* Only the rules in use: this runs for every function and every early return. */
USP_INLINE void copy_rules(const struct machine *machine, const struct usp_frame_rules *from,
                           struct usp_frame_rules *to)
{
    memcpy(to, from,
           offsetof(struct usp_frame_rules, registers) +
               machine->register_count * sizeof *from->registers);
}

/* A slot that lies below SP when it is first named was not pushed, and will not be popped. */
USP_INLINE void mark_red_zone(struct machine *machine)
{
    struct usp_frame_rules *rules = &machine->row->rules;
    if (usp_cfa_is_from(&rules->cfa, machine->section->arch->sp)) {
        USP_EACH_BIT (number, machine->just_saved) {
            struct usp_register_rule *rule = &rules->registers[number];
            rule->in_red_zone = -(int64_t)rule->offset > rules->cfa.offset;
        }
    }
    machine->just_saved = 0;
}

/* Ends the current row at `address`. */
USP_INLINE void move_to(struct machine *machine, uint64_t address)
{
    struct usp_range *addresses = &machine->row->addresses;
    if (!machine->visit || machine->code.failed || address == addresses->start)
        return;
    if (address < addresses->start) {
        stop(machine, "the instructions move backwards");
        return;
    }
    if (machine->just_saved)
        mark_red_zone(machine);
    addresses->end = USP_MIN(address, machine->function.end);
    machine->stopped =
        !machine->visit(machine->context, machine->row) || address >= machine->function.end;
    addresses->start = addresses->end;
}

USP_INLINE void advance(struct machine *machine, uint64_t delta)
{
    move_to(machine, machine->row->addresses.start + delta * machine->cie->code_alignment);
}

USP_INLINE int64_t factored(const struct machine *machine, uint64_t offset)
{
    return (int64_t)(offset * (uint64_t)machine->cie->data_alignment);
}

USP_INLINE uint16_t register_number(uint64_t number)
{
    return (uint16_t)USP_MIN(number, UINT16_MAX);
}

USP_INLINE void set_rule(struct machine *machine, uint64_t number, struct usp_register_rule rule)
{
    if (number < machine->register_count)
        machine->row->rules.registers[number] = rule;
}

USP_INLINE void set_offset(struct machine *machine, uint64_t number, enum usp_where where,
                           uint64_t unfactored)
{
    int64_t offset = factored(machine, unfactored);
    if (number >= machine->register_count)
        return;
    if (offset != (int32_t)offset)
        stop(machine, "a register is saved more than 2 GB from its frame");
    set_rule(machine, number,
             (struct usp_register_rule){.where = where, .offset = (int32_t)offset});
    machine->just_saved |= USP_BIT(number);
}

USP_INLINE void restore(struct machine *machine, uint64_t number)
{
    if (number < machine->register_count)
        set_rule(machine, number, machine->cie->initial.rules.registers[number]);
}

/* Passes over an expression, and returns where it stands. */
USP_INLINE int32_t skip_expression(struct machine *machine)
{
    size_t offset = usp_cursor_offset(&machine->code);
    if (offset > INT32_MAX)
        stop(machine, "an expression lies more than 2 GB into the section");
    usp_skip(&machine->code, usp_read_uleb(&machine->code));
    return (int32_t)offset;
}

USP_INLINE void remember_state(struct machine *machine)
{
    if (machine->remembered_count == MOST_REMEMBERED)
        stop(machine, "remember_state nests more than 128 deep");
    else
        copy_rules(machine, &machine->row->rules,
                   &machine->remembered[machine->remembered_count++]);
}

USP_INLINE void restore_state(struct machine *machine)
{
    if (machine->remembered_count == 0)
        stop(machine, "restore_state has no remember_state");
    else
        copy_rules(machine, &machine->remembered[--machine->remembered_count],
                   &machine->row->rules);
}

/* Instructions whose first operand is the register that they describe. */
USP_INLINE void run_register_instruction(struct machine *machine, uint8_t opcode)
{
    struct usp_cursor *code = &machine->code;
    uint64_t number = usp_read_uleb(code);
    struct usp_register_rule rule = {0};
    switch (opcode) {
    case DW_CFA_offset_extended:
        return set_offset(machine, number, USP_AT_CFA, usp_read_uleb(code));
    case DW_CFA_offset_extended_sf:
        return set_offset(machine, number, USP_AT_CFA, (uint64_t)usp_read_sleb(code));
    case DW_CFA_GNU_negative_offset_extended:
        return set_offset(machine, number, USP_AT_CFA, -usp_read_uleb(code));
    case DW_CFA_val_offset:
        return set_offset(machine, number, USP_CFA_PLUS, usp_read_uleb(code));
    case DW_CFA_val_offset_sf:
        return set_offset(machine, number, USP_CFA_PLUS, (uint64_t)usp_read_sleb(code));
    case DW_CFA_restore_extended:
        return restore(machine, number);
    case DW_CFA_undefined:
        rule.where = USP_UNDEFINED;
        break;
    case DW_CFA_same_value:
        rule.where = USP_SAME;
        break;
    case DW_CFA_register:
        rule.where = USP_IN_REGISTER;
        rule.number = register_number(usp_read_uleb(code));
        break;
    case DW_CFA_expression:
    case DW_CFA_val_expression:
        rule.where = opcode == DW_CFA_expression ? USP_AT_EXPRESSION : USP_VALUE_EXPRESSION;
        rule.offset = skip_expression(machine);
        break;
    default:
        return stop(machine, "an instruction is unknown");
    }
    set_rule(machine, number, rule);
}

USP_INLINE void run_extended_instruction(struct machine *machine, uint8_t opcode)
{
    struct usp_cursor *code = &machine->code;
    struct usp_cfa_rule *cfa = &machine->row->rules.cfa;
    switch (opcode) {
    case DW_CFA_set_loc: {
        struct usp_cursor operand = *code;
        uint64_t address =
            usp_dwarf_read_pointer(machine->section, &operand, machine->cie->pointer_encoding,
                                   machine->cie->address_size, machine->function.start);
        *code = operand;
        return move_to(machine, address);
    }
    case DW_CFA_advance_loc1:
        return advance(machine, usp_read_u8(code));
    case DW_CFA_advance_loc2:
        return advance(machine, usp_read_u16(code));
    case DW_CFA_advance_loc4:
        return advance(machine, usp_read_u32(code));
    case DW_CFA_MIPS_advance_loc8:
        return advance(machine, usp_read_u64(code));
    case DW_CFA_remember_state:
        return remember_state(machine);
    case DW_CFA_restore_state:
        return restore_state(machine);
    case DW_CFA_def_cfa:
    case DW_CFA_def_cfa_sf:
    case DW_CFA_def_cfa_register: /* after an expression the old offset returns, as in libgcc */
        cfa->kind = USP_CFA_REGISTER;
        cfa->number = register_number(usp_read_uleb(code));
        if (opcode == DW_CFA_def_cfa)
            cfa->offset = (int64_t)usp_read_uleb(code);
        else if (opcode == DW_CFA_def_cfa_sf)
            cfa->offset = factored(machine, (uint64_t)usp_read_sleb(code));
        break;
    case DW_CFA_def_cfa_offset_sf:
        cfa->offset = factored(machine, (uint64_t)usp_read_sleb(code));
        break;
    case DW_CFA_def_cfa_expression:
        cfa->kind = USP_CFA_EXPRESSION;
        cfa->expression = skip_expression(machine);
        break;
    case DW_CFA_GNU_args_size:
        usp_read_uleb(code);
        break;
    case DW_CFA_AARCH64_negate_ra_state:
    case DW_CFA_AARCH64_negate_ra_state_with_pc:
        cfa->ra_signed = !cfa->ra_signed;
        break;
    default:
        run_register_instruction(machine, opcode);
    }
}

/* The first four cases are nearly all instructions, and are cheaper here than in a jump table. */
USP_INLINE void run_instruction(struct machine *machine, uint8_t opcode)
{
    uint8_t operand = opcode & OPERAND_MASK;
    if (opcode == DW_CFA_def_cfa_offset)
        machine->row->rules.cfa.offset = (int64_t)usp_read_uleb(&machine->code);
    else if (opcode - operand == DW_CFA_advance_loc)
        advance(machine, operand);
    else if (opcode - operand == DW_CFA_offset)
        set_offset(machine, operand, USP_AT_CFA, usp_read_uleb(&machine->code));
    else if (opcode == DW_CFA_nop)
        return;
    else if (opcode - operand == DW_CFA_restore)
        restore(machine, operand);
    else
        run_extended_instruction(machine, opcode);
}

/* Runs the FDE from the CIE's row, and leaves the last rules in `final` unless that is NULL. */
static const char *run(const struct usp_dwarf_section *section, const struct usp_dwarf_cie *cie,
                       const struct usp_dwarf_fde *fde, usp_row_visitor *visit, void *context,
                       struct usp_frame_rules *final)
{
    struct usp_frame_rules remembered[MOST_REMEMBERED];
    struct usp_row row;
    memcpy(&row, &cie->initial,
           offsetof(struct usp_row, rules.registers) +
               section->arch->register_count * sizeof *row.rules.registers);
    struct machine machine = {
        .section = section,
        .cie = cie,
        .register_count = section->arch->register_count,
        .code = fde->instructions,
        .function = fde->addresses,
        .row = &row,
        .visit = visit,
        .context = context,
        .remembered = remembered,
    };
    row.addresses.start = fde->addresses.start;
    while (usp_cursor_left(&machine.code) && !machine.stopped)
        run_instruction(&machine, usp_read_u8(&machine.code));
    if (machine.code.failed && !machine.damage)
        return "an instruction is cut short, or has an endless number";
    if (!machine.stopped)
        move_to(&machine, fde->addresses.end);
    if (final)
        copy_rules(&machine, &row.rules, final);
    return machine.damage;
}

const char *usp_dwarf_run_cie(const struct usp_dwarf_section *section, struct usp_dwarf_cie *cie)
{
    struct usp_dwarf_fde no_function = {.instructions = cie->instructions};
    return run(section, cie, &no_function, NULL, NULL, &cie->initial.rules);
}

const char *usp_dwarf_run_fde(const struct usp_dwarf_section *section,
                              const struct usp_dwarf_cie *cie, const struct usp_dwarf_fde *fde,
                              usp_row_visitor *visit, void *context)
{
    if (fde->addresses.start == fde->addresses.end)
        return NULL;
    return run(section, cie, fde, visit, context, NULL);
}
