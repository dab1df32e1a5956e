/*
 * Rows from Go's own function table. It gives the frame's size at each instruction, except in the
 * few assembly functions of the runtime that move between a goroutine's stack and the thread's.
 */
#include "arch/instruction.h"
#include "base/alloc.h"
#include "base/cursor.h"
#include "cfi/allowance.h"
#include "cfi/code/derive.h"
#include "cfi/format.h"
#include "cfi/go_switch.h"
#include "cfi/go_way_back.h"
#include "object/pclntab.h"

enum {
    LARGEST_DERIVED = 1 << 16
};

enum role {
    ORDINARY,
    ROOT,
    INJECTED,      /* a signal handler has faked a call to it */
    CALLED_FROM_C, /* so it alone preserves registers */
    STARTS_THREAD,
    SWITCHES_STACK,
};

/* See runtime/asm_amd64.s and runtime/traceback.go in Go. */
static const struct {
    const char *name;
    enum role role;
} roles[] = {
    {"runtime.goexit", ROOT},
    {"runtime.rt0_go", ROOT},
    {"_rt0_amd64", ROOT},
    {"_rt0_amd64_linux", ROOT},
    {"_rt0_arm64_linux", ROOT},
    {"runtime.asyncPreempt", INJECTED},
    {"runtime.sigpanic", INJECTED},
    {"runtime.sigpanic0", INJECTED},
    {"crosscall2", CALLED_FROM_C},
    {"runtime.clone", STARTS_THREAD},
    {"runtime.cgocallback", ORDINARY}, /* it switches, but lays a true frame on the new stack */
    {"runtime.asmcgocall", SWITCHES_STACK},
    {"runtime.systemstack", SWITCHES_STACK},
    {"runtime.mcall", SWITCHES_STACK},
    {"runtime.morestack", SWITCHES_STACK},
};

struct go_table {
    const struct usp_object *object;
    struct usp_pclntab *table;
    struct usp_go_way_back way_back;    /* zeroed until it is needed */
    struct usp_derivation *derivations; /* stb_ds array */
    struct usp_map derivation_by_start;
    size_t derived_size;
    struct usp_allowance allowance;
};

static void *open_go(const struct usp_unwind_source *source)
{
    struct usp_pclntab *table = usp_pclntab_open(source->object);
    if (!table)
        return NULL;
    struct go_table *go = USP_TRY_NEW(struct go_table);
    if (!go) {
        usp_pclntab_close(table);
        return NULL;
    }
    go->object = source->object;
    go->table = table;
    return go;
}

static void close_go(void *state)
{
    struct go_table *go = state;
    USP_EACH (derivation, go->derivations)
        usp_derivation_deinit(derivation);
    arrfree(go->derivations);
    usp_map_deinit(&go->derivation_by_start);
    usp_allowance_deinit(&go->allowance);
    usp_pclntab_close(go->table);
    free(go);
}

/* False for C code among the Go functions. */
static bool function_at(const struct go_table *go, size_t index, struct usp_function *function)
{
    struct usp_go_function found;
    bool sound = usp_pclntab_function(go->table, index, &found);
    *function = (struct usp_function){.addresses = found.addresses, .record = found.record};
    return !sound || found.has_frame_sizes;
}

static bool find_in_go(void *state, uint64_t address, struct usp_function *function)
{
    const struct go_table *go = state;
    size_t next = usp_pclntab_count_up_to(go->table, address);
    struct usp_range gap = function->addresses;
    struct usp_function found;
    if (next > 0) {
        bool is_go = function_at(go, next - 1, &found);
        if (is_go && address < found.addresses.end) {
            *function = found;
            return true;
        }
        gap.start = USP_MAX(gap.start, is_go ? found.addresses.end : found.addresses.start);
    }
    if (next < usp_pclntab_count(go->table)) {
        function_at(go, next, &found);
        gap.end = USP_MIN(gap.end, found.addresses.start);
    }
    function->addresses = gap;
    return false;
}

static void list_go(void *state, struct usp_function **functions, struct usp_damage *damage)
{
    const struct go_table *go = state;
    (void)damage;
    struct usp_function function;
    for (size_t i = 0; i < usp_pclntab_count(go->table); i++)
        if (function_at(go, i, &function))
            USP_TRY_PUT(*functions, function);
    usp_functions_sort(*functions);
}

static enum role role_of(const struct usp_go_function *function)
{
    for (size_t i = 0; i < USP_COUNT(roles); i++)
        if (!strcmp(function->name, roles[i].name))
            return roles[i].role;
    return function->writes_sp ? SWITCHES_STACK : ORDINARY;
}

struct emitter {
    struct go_table *go;
    enum role role;
    usp_row_visitor *visit;
    void *context;
    const struct usp_derivation *derivation; /* for the roles that frame sizes do not serve */
    struct usp_row row;                      /* of the stretch, as its frame size has it */
    struct usp_go_switch switches;           /* zeroed if the function does not */
    bool grows_stack;
    int32_t last_size;
    int32_t prologue_size; /* the first size that is not 0 */
    bool stopped;
};

/* A prologue calls morestack before it has saved the link register, and moves that aside. */
static void restore_callers_link(const struct usp_arch *arch, struct usp_row *row)
{
    struct usp_register_rule *registers = row->rules.registers;
    if (!usp_has_link_register(arch) || registers[arch->link_register].where > USP_SAME)
        return;
    row->ra = arch->pc;
    row->interrupts_caller = true;
    registers[arch->pc] =
        (struct usp_register_rule){.where = USP_IN_REGISTER, .number = arch->link_register};
    registers[arch->link_register] =
        (struct usp_register_rule){.where = USP_IN_REGISTER, .number = USP_GO_PROLOGUE_LINK};
}

static bool emit(struct emitter *emitter, struct usp_row row)
{
    if (emitter->grows_stack)
        restore_callers_link(emitter->go->object->arch, &row);
    if (!emitter->stopped && row.addresses.start < row.addresses.end)
        emitter->stopped = !emitter->visit(emitter->context, &row);
    return !emitter->stopped;
}

/* Emits the stretch's row up to `end`, and moves its start there. */
static bool emit_up_to(struct emitter *emitter, uint64_t end)
{
    struct usp_row part = emitter->row;
    part.addresses.end = emitter->row.addresses.start = USP_MIN(end, part.addresses.end);
    return emit(emitter, part);
}

static bool emit_derived(void *context, const struct usp_row *derived)
{
    struct emitter *emitter = context;
    struct usp_row row = *derived;
    row.fallback_cfa = emitter->row.fallback_cfa;
    row.fallback_gap = emitter->row.fallback_gap;
    row.skips_frames = emitter->row.skips_frames;
    if (emitter->role == CALLED_FROM_C) {
        row.rules.cfa = emitter->row.rules.cfa;
        row.via = USP_VIA_PCLNTAB;
    }
    emit_up_to(emitter, row.addresses.start);
    emitter->row.addresses.start = row.addresses.end;
    return emit(emitter, row);
}

static struct usp_bytes code_at(const struct go_table *go, uint64_t address)
{
    return usp_object_code_at(go->object, address);
}

/* On arm64, and on x86-64 before Go 1.21, a prologue makes the whole frame and then stores FP. */
static size_t length_of_late_save(const struct go_table *go, uint64_t address)
{
    struct usp_instruction first;
    go->object->arch->decode(code_at(go, address), address, &first);
    const struct usp_operation *store = &first.operations[0];
    return store->kind == USP_OP_STORE && store->value == go->object->arch->fp ? first.length : 0;
}

/* A link register is saved at the bottom of the part that the prologue made, of `own_size`. */
static struct usp_row row_for_size(const struct usp_arch *arch, int32_t size, int32_t own_size)
{
    struct usp_row row = {.ra = arch->ra, .via = USP_VIA_PCLNTAB};
    int pushed = usp_pushed_by_call(arch);
    row.rules.cfa = usp_cfa_from(arch->sp, (int64_t)size + pushed);
    usp_row_lose(&row, arch->callee_saved & ~USP_BIT(arch->fp));
    if (pushed || size > 0)
        row.rules.registers[arch->ra] = usp_saved_at(pushed ? -pushed : -own_size);
    return row;
}

/* Go keeps no frame pointer on 32-bit machines. On arm64 it saves it just below the frame. */
static struct usp_register_rule saved_fp(const struct usp_arch *arch, int32_t size)
{
    bool is_below = usp_has_link_register(arch);
    if (arch->word_size == 4 || size > INT32_MAX - arch->word_size)
        return (struct usp_register_rule){.where = USP_UNDEFINED};
    return (struct usp_register_rule){.where = USP_AT_CFA,
                                      .offset =
                                          -arch->word_size - (is_below ? size : arch->word_size),
                                      .in_red_zone = is_below};
}

/* To fake a call, the handler pushed the link register: see pushCall in Go's runtime. */
static void undo_injection(const struct usp_arch *arch, struct usp_row *row)
{
    int32_t pushed = arch->word_size == 8 ? arch->call_alignment : arch->word_size;
    struct usp_register_rule *registers = row->rules.registers;
    row->ra = arch->pc;
    registers[arch->pc] =
        registers[arch->link_register].where
            ? registers[arch->link_register]
            : (struct usp_register_rule){.where = USP_IN_REGISTER, .number = arch->link_register};
    registers[arch->link_register] = usp_saved_at(0);
    registers[arch->sp] = (struct usp_register_rule){.where = USP_CFA_PLUS, .offset = pushed};
}

static void fall_back_to_thread(struct emitter *emitter)
{
    struct go_table *go = emitter->go;
    struct usp_row *row = &emitter->row;
    if (!go->way_back.cfa.size)
        usp_go_way_back_init(&go->way_back, go->object->arch, go->table);
    row->rules.cfa = (struct usp_cfa_rule){.kind = USP_CFA_UNDEFINED};
    row->fallback_cfa = &go->way_back.cfa.size;
    row->fallback_gap = go->way_back.gap;
    row->skips_frames =
        emitter->switches.kind != USP_GO_SCHEDULES; /* which is no goroutine's work */
}

/* A function that comes back from the other stack has true frame sizes before and after. */
static bool is_at_home(const struct usp_go_switch *switches, uint64_t address)
{
    return switches->away.end < switches->code.end && usp_range_holds(switches->code, address) &&
           !usp_range_holds(switches->away, address);
}

static bool emit_part(struct emitter *emitter, struct usp_range addresses, int32_t size)
{
    const struct usp_arch *arch = emitter->go->object->arch;
    struct usp_row *row = &emitter->row;
    /* Assembly may lower SP further, as callCgoMmap does before it calls C. */
    emitter->prologue_size = emitter->prologue_size ?: USP_MAX(size, 0);
    int32_t own_size = USP_MIN(size, emitter->prologue_size);
    *row = row_for_size(arch, size, own_size);
    row->addresses = addresses;
    row->interrupts_caller = emitter->role == INJECTED;
    if (row->interrupts_caller && usp_has_link_register(arch))
        undo_injection(arch, row);
    if (emitter->role == ROOT || emitter->role == STARTS_THREAD)
        row->rules.registers[arch->ra] = (struct usp_register_rule){.where = USP_UNDEFINED};
    bool is_away = usp_range_holds(emitter->switches.away, addresses.start);
    bool has_true_size = is_at_home(&emitter->switches, addresses.start);
    row->skips_frames = is_away;
    if (emitter->role == SWITCHES_STACK && !has_true_size)
        fall_back_to_thread(emitter);
    if (is_away && emitter->switches.kind == USP_GO_CALLS_VDSO)
        row->rules.cfa =
            usp_cfa_from(emitter->switches.old_sp, (int64_t)size + usp_pushed_by_call(arch));
    if (emitter->derivation && !has_true_size && !is_away) {
        usp_derivation_rows(emitter->derivation, addresses, emit_derived, emitter);
    } else if (size > 0) {
        if (emitter->last_size == 0)
            emit_up_to(emitter,
                       addresses.start + length_of_late_save(emitter->go, addresses.start));
        row->rules.registers[arch->fp] = saved_fp(arch, own_size);
    }
    emitter->last_size = size;
    return emit(emitter, *row);
}

static bool emit_stretch(void *context, struct usp_range addresses, int32_t size)
{
    struct emitter *emitter = context;
    const struct usp_go_switch *switches = &emitter->switches;
    const uint64_t ends[] = {switches->away.start, switches->away.end, switches->code.end,
                             addresses.end};
    for (size_t i = 0; i < USP_COUNT(ends); i++) {
        struct usp_range part = {addresses.start, USP_MIN(ends[i], addresses.end)};
        if (part.start >= part.end)
            continue;
        if (!emit_part(emitter, part, size))
            return false;
        addresses.start = part.end;
    }
    return true;
}

/* clone returns only in the parent. What follows that return is the new thread's. */
static uint64_t end_of_parents_part(const struct go_table *go, struct usp_range function)
{
    bool has_cloned = false;
    struct usp_instruction next = {0};
    uint64_t address = function.start;
    while (address < function.end && address - function.start < LARGEST_DERIVED &&
           !(has_cloned && next.flow == USP_FLOW_RETURN)) {
        go->object->arch->decode(code_at(go, address), address, &next);
        has_cloned |= next.flow == USP_FLOW_SYSTEM_CALL;
        address += next.length;
    }
    return address;
}

/* Kept, since rows point to its expressions. */
static const struct usp_derivation *derivation_of(struct go_table *go, struct usp_range function)
{
    const uint64_t *known = usp_map_find(&go->derivation_by_start, function.start);
    if (known)
        return &go->derivations[*known];
    struct usp_code code = {
        .arch = go->object->arch,
        .address = function.start,
        .bytes = usp_object_fetch_at(go->object, function.start,
                                     USP_MIN(function.end - function.start, LARGEST_DERIVED)),
        .entries = &function.start,
        .entry_count = 1,
    };
    struct usp_derivation derivation;
    usp_derivation_init(&derivation, &code);
    size_t count = arrlenu(go->derivations);
    if (usp_has_failed() || !USP_TRY_RESERVE(go->derivations, count + 1) ||
        !usp_map_put(&go->derivation_by_start, function.start, count)) {
        usp_derivation_deinit(&derivation);
        return NULL;
    }
    USP_TRY_PUT(go->derivations, derivation);
    go->derived_size += usp_derivation_memory(&derivation);
    return &go->derivations[count];
}

static const char *go_rows(void *state, const struct usp_function *wanted, usp_row_visitor *visit,
                           void *context)
{
    struct go_table *go = state;
    const struct usp_arch *arch = go->object->arch;
    struct usp_go_function function;
    size_t next = usp_pclntab_count_up_to(go->table, wanted->addresses.start);
    if (!next || !usp_pclntab_function(go->table, next - 1, &function))
        return "a function's record is out of bounds";
    uint64_t start = function.addresses.start;
    uint64_t size = function.addresses.end - start;
    if (size > usp_object_bytes_at(go->object, start).size)
        return "a function lies outside the code";
    const char *refusal =
        usp_allowance_charge(&go->allowance, wanted, size, go->object->image.size);
    if (refusal)
        return refusal;
    struct usp_trampoline trampoline = usp_signal_trampoline(arch, code_at(go, start), start);
    if (trampoline.size) {
        struct usp_row row = usp_signal_row(arch, trampoline.context_offset);
        row.addresses = (struct usp_range){start, start + trampoline.size};
        visit(context, &row);
        return NULL;
    }
    struct emitter emitter = {
        .go = go, .role = role_of(&function), .visit = visit, .context = context};
    emitter.grows_stack = !strcmp(function.name, "runtime.morestack") ||
                          !strcmp(function.name, "runtime.morestack_noctxt");
    struct usp_go_switch switches;
    if (usp_go_switch_of(go->object, go->table, &function, &switches))
        emitter.switches = switches;
    struct usp_range derived = function.addresses;
    if (emitter.role == STARTS_THREAD)
        derived.end = end_of_parents_part(go, derived);
    if (emitter.role >= CALLED_FROM_C)
        emitter.derivation = derivation_of(go, derived);
    return usp_pclntab_frame_sizes(go->table, &function, emit_stretch, &emitter)
               ? NULL
               : "a function's frame sizes cannot be read";
}

static size_t go_memory(const void *state)
{
    const struct go_table *go = state;
    return usp_pclntab_memory(go->table) + go->derived_size;
}

const struct usp_format usp_format_pclntab = {
    .name = ".gopclntab",
    .open = open_go,
    .close = close_go,
    .memory = go_memory,
    .find = find_in_go,
    .list = list_go,
    .rows = go_rows,
};
