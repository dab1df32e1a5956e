#include "api/enums.h"
#include "api/residence.h"
#include "api/sized.h"
#include "api/status.h"
#include "cfi/info.h"

#include <unspool/rows.h>

static struct usp_recovery by_expression(int kind, const struct usp_row *row, int32_t place)
{
    struct usp_bytes code = usp_row_expression(row, place);
    return (struct usp_recovery){
        .kind = kind, .expression = code.data, .expression_size = code.size};
}

static struct usp_recovery cfa_recovery(const struct usp_row *row)
{
    const struct usp_cfa_rule *cfa = &row->rules.cfa;
    if (cfa->kind == USP_CFA_EXPRESSION)
        return by_expression(USP_RECOVER_EXPRESSION, row, cfa->expression);
    if (cfa->kind == USP_CFA_UNDEFINED)
        return (struct usp_recovery){.kind = USP_RECOVER_UNDEFINED};
    return (struct usp_recovery){
        .kind = USP_RECOVER_REGISTER, .number = cfa->number, .offset = cfa->offset};
}

static struct usp_recovery register_recovery(const struct usp_arch *arch, const struct usp_row *row,
                                             unsigned number)
{
    const struct usp_register_rule *rule = &row->rules.registers[number];
    if (number == arch->sp && rule->where <= USP_UNDEFINED)
        return (struct usp_recovery){.kind = USP_RECOVER_CFA};
    switch ((enum usp_where)rule->where) {
    case USP_UNSPECIFIED:
    case USP_SAME:
        return (struct usp_recovery){.kind = USP_RECOVER_SAME};
    case USP_AT_CFA:
        return (struct usp_recovery){.kind = USP_RECOVER_AT_CFA, .offset = rule->offset};
    case USP_CFA_PLUS:
        return (struct usp_recovery){.kind = USP_RECOVER_CFA, .offset = rule->offset};
    case USP_IN_REGISTER:
        return (struct usp_recovery){.kind = USP_RECOVER_REGISTER, .number = rule->number};
    case USP_AT_EXPRESSION:
        return by_expression(USP_RECOVER_AT_EXPRESSION, row, rule->offset);
    case USP_VALUE_EXPRESSION:
        return by_expression(USP_RECOVER_EXPRESSION, row, rule->offset);
    case USP_UNDEFINED:
        break;
    }
    return (struct usp_recovery){.kind = USP_RECOVER_UNDEFINED};
}

/* A CIE may name any register as the one that the return address arrives in. */
static struct usp_recovery return_recovery(const struct usp_arch *arch, const struct usp_row *row)
{
    struct usp_recovery recovery = register_recovery(arch, row, row->ra);
    if (recovery.kind == USP_RECOVER_SAME && row->ra != arch->ra)
        return (struct usp_recovery){.kind = USP_RECOVER_REGISTER, .number = row->ra};
    return recovery;
}

static struct usp_unwind_row public_row(const struct usp_arch *arch, const struct usp_row *row)
{
    return (struct usp_unwind_row){
        .struct_size = sizeof(struct usp_unwind_row),
        .start = row->addresses.start,
        .end = row->addresses.end,
        .cfa = cfa_recovery(row),
        .stack_pointer = register_recovery(arch, row, arch->sp),
        .frame_pointer = register_recovery(arch, row, arch->fp),
        .return_address = return_recovery(arch, row),
        .method = usp_method_of(row->via),
        .flags = (row->signal_frame ? USP_ROW_SIGNAL_FRAME : 0) |
                 (row->signal_frame || row->interrupts_caller ? USP_ROW_CALLER_INTERRUPTED : 0) |
                 (row->rules.cfa.ra_signed ? USP_ROW_SIGNED_RETURN : 0),
    };
}

/* Ends the use of a module that gave `status`. */
static int leave(const struct usp_module *module, int status)
{
    if (usp_has_failed())
        usp_residence_is_lost(module);
    usp_residence_leave(module);
    return usp_status_unless_failed(status);
}

static int look_up(const struct usp_module *module, uint64_t address, struct usp_row *row)
{
    if (!module->object)
        return USP_ERROR_UNUSABLE;
    if (usp_lazy_table_row(module->table, address, row))
        return usp_status_unless_failed(USP_OK);
    struct usp_range function;
    bool is_damaged =
        usp_lazy_table_rule(module->table, address, &function).cfa == USP_RULE_DAMAGED;
    return is_damaged ? USP_ERROR_DAMAGED : USP_ERROR_NOT_FOUND;
}

static void keep_expression(const struct usp_module *module, struct usp_recovery *recovery)
{
    struct usp_bytes code = {recovery->expression, recovery->expression_size};
    recovery->expression = code.size ? usp_residence_keep(module, code).data : NULL;
}

int usp_module_find_row(const struct usp_module *module, uint64_t address,
                        struct usp_unwind_row *row)
{
    if (!module || !usp_sized_is_sound(row, USP_FIRST_SIZE(struct usp_unwind_row, flags)))
        return USP_ERROR_ARGUMENT;
    USP_TRACK_FAILURES;
    if (!usp_residence_enter(module))
        return USP_ERROR_NO_MEMORY;
    struct usp_row found;
    int status = look_up(module, address, &found);
    if (status)
        return leave(module, status);
    struct usp_unwind_row own = public_row(module->object->arch, &found);
    keep_expression(module, &own.cfa);
    keep_expression(module, &own.stack_pointer);
    keep_expression(module, &own.frame_pointer);
    keep_expression(module, &own.return_address);
    if (!usp_has_failed())
        usp_sized_write(&own, sizeof own, row);
    return leave(module, USP_OK);
}

int usp_module_find_recovery(const struct usp_module *module, uint64_t address,
                             unsigned dwarf_number, struct usp_recovery *recovery)
{
    const struct usp_arch *arch = module ? usp_residence_of(module)->arch : NULL;
    if (!module || !recovery || (arch && dwarf_number >= arch->register_count))
        return USP_ERROR_ARGUMENT;
    USP_TRACK_FAILURES;
    if (!usp_residence_enter(module))
        return USP_ERROR_NO_MEMORY;
    struct usp_row found;
    int status = look_up(module, address, &found);
    if (status)
        return leave(module, status);
    struct usp_recovery own = register_recovery(module->object->arch, &found, dwarf_number);
    keep_expression(module, &own);
    if (!usp_has_failed())
        *recovery = own;
    return leave(module, USP_OK);
}

struct iteration {
    const struct usp_arch *arch;
    usp_row_callback *callback;
    void *context;
    int verdict; /* the callback's last */
};

static bool ignore_row(void *context, const struct usp_row *row)
{
    (void)context;
    (void)row;
    return true;
}

static bool pass_row_on(void *context, const struct usp_row *row)
{
    struct iteration *iteration = context;
    if (usp_has_failed())
        return false;
    struct usp_unwind_row own = public_row(iteration->arch, row);
    if (!iteration->verdict)
        iteration->verdict = iteration->callback(iteration->context, &own);
    return !iteration->verdict;
}

static int pass_rows_on(const struct usp_module *module, uint32_t flags, struct iteration iteration)
{
    /* A reader of its own, so that no walk waits for the callback. */
    struct usp_unwind_source source = {module->object, module->root, module->identity.path,
                                       .records_only = !(flags & USP_EACH_ROW_DERIVED)};
    struct usp_unwind_info *info = usp_unwind_info_create(&source);
    if (!info)
        return USP_ERROR_NO_MEMORY;
    struct usp_damage damage = {0};
    struct usp_function *functions = usp_unwind_info_list(info, &damage);
    /* Damage late in a function discredits its early rows, so each is first read through. */
    for (size_t i = 0; i < arrlenu(functions) && !iteration.verdict && !usp_has_failed(); i++)
        if (usp_unwind_info_rows(info, &functions[i], ignore_row, NULL, &damage))
            usp_unwind_info_rows(info, &functions[i], pass_row_on, &iteration, NULL);
    arrfree(functions);
    usp_unwind_info_destroy(info);
    if (iteration.verdict)
        return iteration.verdict;
    return damage.count || module->object->cut ? USP_ERROR_DAMAGED : USP_OK;
}

int usp_module_each_row(const struct usp_module *module, uint32_t flags, usp_row_callback *callback,
                        void *context)
{
    if (!module || !callback)
        return USP_ERROR_ARGUMENT;
    if (flags & ~(uint32_t)USP_EACH_ROW_DERIVED)
        return USP_ERROR_TOO_NEW;
    USP_TRACK_FAILURES;
    if (!usp_residence_enter(module))
        return USP_ERROR_NO_MEMORY;
    if (!module->object)
        return leave(module, USP_ERROR_UNUSABLE);
    return leave(module,
                 pass_rows_on(module, flags,
                              (struct iteration){module->object->arch, callback, context, 0}));
}
