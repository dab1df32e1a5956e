#include "runtime/evaluator.h"

#include "arch/instruction.h"
#include "base/alloc.h"
#include "base/cursor.h"

enum {
    LARGEST_FUNCTION = 1 << 20
};

struct usp_eh_frame_index usp_function_index(const struct usp_object *object)
{
    struct usp_dwarf_section header = {.arch = object->arch,
                                       .address = object->eh_frame_index,
                                       .bytes =
                                           usp_object_bytes_at(object, object->eh_frame_index)};
    struct usp_eh_frame_index index;
    usp_eh_frame_index_read(&header, &index);
    return index;
}

bool usp_ranges_hold(const struct usp_range *ranges, uint64_t address)
{
    USP_EACH (range, ranges)
        if (usp_range_holds(*range, address))
            return true;
    return false;
}

/*
 * At the start of a function, the stack holds only what the call pushed. At the start of a cold
 * part, the frame has already been built.
 */
static bool starts_function(const struct usp_module *module, uint64_t address,
                            struct usp_range *extent)
{
    struct usp_rule rule = usp_lazy_table_rule(module->table, address, extent);
    return rule.cfa == USP_RULE_SP && rule.cfa_offset == usp_pushed_by_call(module->object->arch);
}

/*
 * Appends to `found` what `function` jumps to: other functions if `wants_functions`, and otherwise
 * its own cold parts. Returns whether `function` has a return instruction.
 */
static bool add_destinations(const struct usp_module *module, struct usp_range function,
                             bool wants_functions, struct usp_range **found)
{
    struct usp_bytes code = usp_object_bytes_at(module->object, function.start);
    size_t size = USP_MIN(USP_MIN(function.end - function.start, code.size), LARGEST_FUNCTION);
    struct usp_instruction instruction;
    bool has_return = false;
    for (size_t at = 0; at < size; at += instruction.length) {
        module->object->arch->decode(usp_slice(code, at, size - at), function.start + at,
                                     &instruction);
        uint64_t target = instruction.target;
        struct usp_range extent;
        if (target && instruction.flow != USP_FLOW_CALL && !usp_range_holds(function, target) &&
            !usp_ranges_hold(*found, target) &&
            starts_function(module, target, &extent) == wants_functions && extent.end)
            arrput(*found, extent);
        has_return |= instruction.flow == USP_FLOW_RETURN;
    }
    return has_return;
}

struct usp_range *usp_function_parts(const struct usp_module *module, struct usp_range function)
{
    struct usp_range *parts = NULL;
    arrput(parts, function);
    add_destinations(module, function, false, &parts);
    return parts;
}

struct usp_range usp_function_tail_callee(const struct usp_module *module,
                                          struct usp_range function)
{
    struct usp_range *callees = NULL;
    add_destinations(module, function, true, &callees);
    struct usp_range callee = arrlenu(callees) == 1 ? *callees : (struct usp_range){0};
    arrfree(callees);
    return callee;
}

bool usp_function_may_return(const struct usp_module *module, struct usp_range function)
{
    struct usp_range *callees = NULL;
    bool may_return = add_destinations(module, function, true, &callees) || callees;
    arrfree(callees);
    return may_return;
}
