#include "verify/diagnosis.h"

#include "base/alloc.h"

#include <stdio.h>

enum {
    LONGEST_SEARCH = 1024
};

struct usp_place usp_place_of(const struct usp_space *space, uint64_t address)
{
    const struct usp_mapping *mapping = usp_space_find(space, address);
    struct usp_place place = {mapping ? mapping->module : NULL, address};
    if (mapping && !usp_mapping_file_address(mapping, address, &place.address))
        place.address = address;
    return place;
}

/* NULL beyond the outermost frame. */
static const struct usp_registers *true_registers(const struct usp_case *walk, size_t frame)
{
    size_t count = arrlenu(walk->truth->callers);
    if (frame == 0)
        return &walk->live->registers;
    return frame <= count ? &walk->truth->callers[count - frame].registers : NULL;
}

/* Whether the walk has a wrong value for a register of a frame that it did find. */
static bool is_astray(const struct usp_case *walk, size_t frame, unsigned number)
{
    const struct usp_registers *truth = true_registers(walk, frame);
    const struct usp_registers *found = &walk->steps[frame].registers;
    return truth && usp_register_known(truth, number) && usp_register_known(found, number) &&
           truth->value[number] != found->value[number];
}

/* Where the caller's value of a register really is: in itself, or in a slot of the frame. */
static struct usp_register_rule find_saved(const struct usp_case *walk, size_t frame,
                                           unsigned number, uint64_t value)
{
    const struct usp_arch *arch = walk->live->arch;
    const struct usp_registers *own = true_registers(walk, frame);
    uint64_t cfa = true_registers(walk, frame + 1)->value[arch->sp];
    uint64_t size = cfa - own->value[arch->sp];
    uint64_t mask = number == arch->ra
                        ? usp_without_mode(arch, usp_snapshot_address_mask(walk->live))
                        : UINT64_MAX;
    bool is_unchanged = usp_register_known(own, number) && (own->value[number] & mask) == value;
    if (is_unchanged && number != arch->pc)
        return (struct usp_register_rule){.where = USP_SAME};
    for (uint64_t depth = arch->word_size; depth <= USP_MIN(size + USP_RED_ZONE, LONGEST_SEARCH);
         depth += arch->word_size) {
        uint64_t word;
        if (usp_memory_read(&walk->live->memory, cfa - depth, arch->word_size, &word) &&
            (word & mask) == value)
            return (struct usp_register_rule){.where = USP_AT_CFA, .offset = -(int32_t)depth};
    }
    USP_EACH_BIT (holder, own->known)
        if ((own->value[holder] & mask) == value)
            return (struct usp_register_rule){.where = USP_IN_REGISTER, .number = (uint16_t)holder};
    return (struct usp_register_rule){.where = USP_UNDEFINED};
}

/* The row that leads from the frame to its true caller, or that makes it the root. */
static struct usp_row right_row(const struct usp_case *walk, size_t frame)
{
    const struct usp_arch *arch = walk->live->arch;
    const struct usp_registers *caller = true_registers(walk, frame + 1);
    struct usp_row row = {.ra = arch->ra};
    row.rules.registers[arch->ra].where = USP_UNDEFINED;
    if (!caller)
        return row;
    uint64_t size = caller->value[arch->sp] - true_registers(walk, frame)->value[arch->sp];
    row.rules.cfa = (struct usp_cfa_rule){
        .kind = USP_CFA_REGISTER, .number = arch->sp, .offset = (int64_t)size};
    USP_EACH_BIT (number, arch->callee_saved & caller->known)
        row.rules.registers[number] = find_saved(walk, frame, number, caller->value[number]);
    row.rules.registers[arch->ra] = find_saved(walk, frame, arch->ra, caller->pc);
    return row;
}

static void blame(const struct usp_case *walk, size_t frame, unsigned lost, struct usp_fault *fault)
{
    const struct usp_arch *arch = walk->live->arch;
    const struct usp_walk_step *step = frame < walk->step_count ? &walk->steps[frame] : NULL;
    struct usp_row right = right_row(walk, frame);
    fault->place =
        usp_place_of(walk->live->space, usp_frame_instruction(&walk->stack->frames[frame]));
    usp_row_text(arch, &right, &fault->right);
    fault->has_rule = step && step->has_row;
    if (!fault->has_rule)
        return;
    fault->via = step->row.via;
    usp_row_text(arch, &step->row, &fault->used);
    if (lost == USP_NO_REGISTER || lost == arch->fp)
        return;
    snprintf(fault->lost_register, sizeof fault->lost_register, "%s", arch->register_names[lost]);
    usp_register_rule_text(arch, &step->row.rules.registers[lost], fault->lost_register_used,
                           sizeof fault->lost_register_used);
    usp_register_rule_text(arch, &right.rules.registers[lost], fault->lost_register_right,
                           sizeof fault->lost_register_right);
}

/* The preserved register, if any, that misled the frame's rule. */
static unsigned misleading_register(const struct usp_case *walk, size_t frame)
{
    const struct usp_arch *arch = walk->live->arch;
    if (frame >= walk->step_count || !walk->steps[frame].has_row)
        return USP_NO_REGISTER;
    const struct usp_cfa_rule *cfa = &walk->steps[frame].row.rules.cfa;
    unsigned number = cfa->kind == USP_CFA_REGISTER ? cfa->number : arch->fp;
    return number < arch->register_count && (arch->callee_saved & USP_BIT(number)) &&
                   is_astray(walk, frame, number)
               ? number
               : USP_NO_REGISTER;
}

void usp_diagnose(const struct usp_case *walk, struct usp_fault *fault)
{
    size_t frame = 0;
    /* A wrong CFA can find the right return address, and spoil only the next step. */
    while (frame + 1 < walk->right_count && frame < walk->step_count &&
           !walk->steps[frame].was_overruled &&
           !(frame + 1 < walk->step_count && is_astray(walk, frame + 1, walk->live->arch->sp)))
        frame++;
    unsigned lost = misleading_register(walk, frame);
    while (lost != USP_NO_REGISTER && frame > 0 && is_astray(walk, frame, lost))
        frame--;
    blame(walk, frame, lost, fault);
}
