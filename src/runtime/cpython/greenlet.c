/*
 * The greenlet module, which gevent, eventlet and SQLAlchemy's asyncio build on.
 *
 * All of a thread's greenlets share its stack. A new one starts below the frame that first switches
 * to it, and a switch copies to the heap whatever is in the way of its target. So above a
 * greenlet's first frame lies what some other greenlet has left there, which may well unwind to a
 * root. Python's own frames end with the greenlet's, and this ends the native stack at the same
 * place.
 */
#include "arch/instruction.h"
#include "base/cursor.h"
#include "object/symbols.h"
#include "runtime/evaluator.h"
#include "runtime/runtime.h"
#include "symbol/plt_stubs.h"

enum {
    LARGEST_FILE = 16 << 20
};

/* stb_ds arrays of code, in the file's own addresses. */
struct greenlet_file {
    struct usp_range *bootstraps; /* a greenlet's first function */
    struct usp_range *switches;   /* between saving one greenlet's state and restoring another's */
};

static void add_parts(const struct usp_module *module, struct usp_range function,
                      struct usp_range **all)
{
    struct usp_range *parts = usp_function_parts(module, function);
    USP_EACH (part, parts)
        arrput(*all, *part);
    arrfree(parts);
}

/* Only the bootstrap calls the function that `run_slot` leads to, and only a switch adds to SP. */
static void classify(const struct usp_module *module, struct usp_range function, uint64_t run_slot,
                     struct greenlet_file *file)
{
    const struct usp_object *object = module->object;
    const struct usp_arch *arch = object->arch;
    struct usp_bytes code = usp_slice_up_to(usp_object_bytes_at(object, function.start), 0,
                                            function.end - function.start);
    bool calls_run = false;
    bool moves_sp = false;
    struct usp_instruction next;
    for (size_t at = 0; at < code.size; at += next.length) {
        arch->decode(usp_bytes_from(code, at), function.start + at, &next);
        calls_run |= next.flow == USP_FLOW_CALL && next.target &&
                     usp_plt_stub_at(object, next.target).slot == run_slot;
        const struct usp_operation *first = next.operations;
        moves_sp |= next.flow == USP_FLOW_NEXT && !next.alignment_bits &&
                    ((next.clobbered & USP_BIT(arch->sp)) ||
                     (first->kind == USP_OP_ADD && first->value == arch->sp));
    }
    if (calls_run || moves_sp)
        add_parts(module, function, calls_run ? &file->bootstraps : &file->switches);
}

/* From greenlet 2 the functions are C++'s, and are exported even from a stripped file. */
static void add_named(const struct usp_module *module, const char *prefix, struct usp_range **all)
{
    struct usp_object_symbol *symbols = NULL;
    usp_object_symbols_starting(module->object, prefix, &symbols);
    USP_EACH (symbol, symbols)
        add_parts(module, (struct usp_range){symbol->address, symbol->address + symbol->size}, all);
    arrfree(symbols);
}

static void free_file(void *data)
{
    struct greenlet_file *file = data;
    arrfree(file->bootstraps);
    arrfree(file->switches);
    free(file);
}

static void *read_file(const struct usp_module *module, struct usp_error *error)
{
    const struct usp_object *object = module->object;
    if (!usp_runtime_file_is_64_bit(module, error))
        return NULL;
    struct greenlet_file *file = USP_NEW(struct greenlet_file);
    add_named(module, "_ZN8greenlet12UserGreenlet15inner_bootstrap", &file->bootstraps);
    add_named(module, "_ZN8greenlet8Greenlet13g_switchstack", &file->switches);
    add_named(module, "_ZN8greenlet8Greenlet21g_switchstack_success", &file->switches);
    uint64_t run_slot = usp_import_slot(object, "PyObject_Call")
                            ?: usp_import_slot(object, "PyEval_CallObjectWithKeywords");
    struct usp_eh_frame_index index = usp_function_index(object);
    run_slot = file->bootstraps || !run_slot ? UINT64_MAX : run_slot;
    struct usp_range function = {0};
    for (size_t i = 0; i < index.count && object->image.size <= LARGEST_FILE; i++) {
        uint64_t start = usp_eh_frame_index_start(&index, i);
        if (start >= function.end && usp_lazy_table_extent(module->table, start, &function))
            classify(module, function, run_slot, file);
    }
    if (file->bootstraps)
        return file;
    usp_fail(error, "the first function of its greenlets cannot be found");
    free_file(file);
    return NULL;
}

static void *create(struct usp_runtime *runtime, struct usp_error *error)
{
    (void)error;
    return runtime;
}

static void destroy(void *state)
{
    (void)state;
}

static bool cut_at_bootstrap(void *state, const struct usp_moment *moment, size_t first,
                             struct usp_stack *stack)
{
    (void)moment;
    const struct usp_runtime *runtime = state;
    const struct greenlet_file *file = runtime->file->data;
    for (size_t i = first; i < stack->count; i++) {
        uint64_t address = usp_frame_instruction(&stack->frames[i]) - runtime->bias;
        bool is_switch = usp_ranges_hold(file->switches, address);
        if (is_switch || usp_ranges_hold(file->bootstraps, address)) {
            stack->count = i + 1;
            stack->end = is_switch ? USP_END_MID_SWITCH : USP_END_ROOT;
            return true;
        }
    }
    return false;
}

const struct usp_runtime_kind usp_greenlet = {
    .frame_kind = &usp_standard_kinds[USP_KIND_PYTHON],
    .symbols = {"PyInit__greenlet", "PyInit_greenlet"},
    .read_file = read_file,
    .free_file = free_file,
    .create = create,
    .destroy = destroy,
    .merge = cut_at_bootstrap,
};
