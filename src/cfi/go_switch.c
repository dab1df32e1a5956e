#include "cfi/go_switch.h"

#include "arch/instruction.h"

#include <string.h>

enum {
    LONGEST_FUNCTION = 4096
};

/* See runtime/asm_amd64.s and runtime/asm_arm64.s in Go. */
static const struct {
    const char *name;
    enum usp_go_switch_kind kind;
} functions[] = {
    {"runtime.asmcgocall", USP_GO_CALLS_C},
    {"runtime.systemstack", USP_GO_CALLS_SYSTEM},
    {"runtime.morestack", USP_GO_GROWS_STACK},
    {"runtime.mcall", USP_GO_SCHEDULES},
    {"gogo", USP_GO_RESUMES},
    {"runtime.cgocallback", USP_GO_CALLS_BACK},
    {"runtime.nanotime1", USP_GO_CALLS_VDSO},
    {"runtime.walltime", USP_GO_CALLS_VDSO},
    {"time.now", USP_GO_CALLS_VDSO},
};

static bool replaces_sp(const struct usp_arch *arch, const struct usp_instruction *instruction)
{
    const struct usp_operation *first = &instruction->operations[0];
    return usp_instruction_switches_stack(arch, instruction) ||
           (first->kind == USP_OP_LOAD && first->value == arch->sp);
}

static bool find_frame_size(void *context, struct usp_range addresses, int32_t size)
{
    struct usp_go_switch *found = context;
    found->frame_size = size;
    return addresses.end < found->away.start;
}

bool usp_go_switch_of(const struct usp_object *object, const struct usp_pclntab *table,
                      const struct usp_go_function *function, struct usp_go_switch *found)
{
    const struct usp_arch *arch = object->arch;
    size_t i = 0;
    while (i < USP_COUNT(functions) && strcmp(function->name, functions[i].name) != 0)
        i++;
    if (i == USP_COUNT(functions) ||
        function->addresses.end - function->addresses.start > LONGEST_FUNCTION)
        return false;
    *found = (struct usp_go_switch){.kind = functions[i].kind};
    uint64_t address = function->addresses.start;
    struct usp_instruction next = {0};
    struct usp_operation last_move = {0};
    while (address < function->addresses.end &&
           !(found->away.start && next.flow == USP_FLOW_RETURN)) {
        arch->decode(usp_object_code_at(object, address), address, &next);
        address += next.length;
        if (replaces_sp(arch, &next)) {
            found->away = (struct usp_range){found->away.start ?: address, address};
            last_move = next.operations[0];
        }
    }
    found->code = (struct usp_range){function->addresses.start, address};
    if (found->kind == USP_GO_GROWS_STACK || found->kind == USP_GO_SCHEDULES ||
        found->kind == USP_GO_RESUMES)
        found->away.end = address; /* these never come back */
    if (found->kind == USP_GO_CALLS_VDSO) {
        if (last_move.kind != USP_OP_SET || last_move.offset || last_move.base == arch->sp ||
            last_move.base >= arch->register_count)
            return false;
        found->old_sp = last_move.base;
    }
    return found->away.start && found->away.start < found->away.end &&
           usp_pclntab_frame_sizes(table, function, find_frame_size, found) &&
           found->frame_size >= 0;
}
