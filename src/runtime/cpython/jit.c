/*
 * The evaluator calls a shim, which saves registers and calls a trace. A trace is a string of
 * stencils that jump to each other, and each makes a small frame of its own if it needs one. It may
 * run for many kilobytes before it returns, which is too far to look ahead.
 *
 * Up to 3.14 the shim is generated code too. From 3.15 it is _PyJIT_Entry, and FP points to its
 * frame record throughout. See Tools/jit/ in CPython.
 */
#include "runtime/cpython/jit.h"

#include "walk/improvise.h"
#include "walk/row_choice.h"

enum {
    WORD = sizeof(uint64_t),
    FIRST_WITH_JIT = 13,
    FIRST_WITH_EXACT_CALLERS = 14, /* 3.13 stores no position before it frees an object */
    FIRST_WITH_LINKED_SHIM = 15,
    LARGEST_STENCIL_FRAME = 48 * WORD,
    SMALLEST_SHIM_FRAME = 5 * WORD,
    LARGEST_SHIM_FRAME = 9 * WORD,
    LONGEST_SHIM = 128,
    LARGEST_EVALUATOR_FRAME = 4096,
};

static unsigned minor_of(const struct usp_jit_walk *walk)
{
    return walk->interpreter->reader.capturer.config.cpython.release.minor;
}

static bool is_anonymous(const struct usp_jit_walk *walk, uint64_t address)
{
    const struct usp_mapping *mapping = usp_space_find(walk->snapshot->space, address);
    return mapping && mapping->module->anonymous;
}

static bool owns(const struct usp_plugin *plugin, uint64_t address)
{
    const struct usp_jit_walk *walk = (const struct usp_jit_walk *)plugin;
    return minor_of(walk) >= FIRST_WITH_JIT && is_anonymous(walk, address);
}

static uint64_t word_at(const struct usp_jit_walk *walk, uint64_t address)
{
    uint64_t word;
    return usp_memory_read(&walk->snapshot->memory, address, WORD, &word) ? word : 0;
}

static bool is_evaluator(const struct usp_jit_walk *walk, uint64_t address)
{
    return usp_runtime_is_evaluator(walk->interpreter->runtime,
                                    &(struct usp_frame){.address = address});
}

/* `callee` is set to 0 for an indirect call. */
static bool returns_to_evaluator(const struct usp_jit_walk *walk, uint64_t address,
                                 uint64_t *callee)
{
    return is_evaluator(walk, address - 1) &&
           usp_landing_at(walk->snapshot, address, callee) == USP_LANDING_AFTER_CALL;
}

/* How much a generated shim has pushed, if `sp` is its SP at its call; else -1. */
static int shim_frame_size(const struct usp_jit_walk *walk, uint64_t sp)
{
    uint64_t callee;
    for (int size = SMALLEST_SHIM_FRAME; size <= LARGEST_SHIM_FRAME; size += 2 * WORD)
        if (returns_to_evaluator(walk, word_at(walk, sp + (uint64_t)size), &callee) && !callee)
            return size;
    return -1;
}

/* How much a stencil has pushed since a generated shim called the trace, or -1. */
static int distance_to_generated_shim(const struct usp_jit_walk *walk, uint64_t sp)
{
    for (int size = 0; size <= LARGEST_STENCIL_FRAME; size += WORD)
        if (is_anonymous(walk, word_at(walk, sp + (uint64_t)size)) &&
            shim_frame_size(walk, sp + (uint64_t)size + WORD) >= 0)
            return size;
    return -1;
}

/* The same for _PyJIT_Entry, whose frame record at FP says where the evaluator has called it. */
static int distance_to_linked_shim(const struct usp_jit_walk *walk, uint64_t sp, uint64_t fp)
{
    uint64_t shim;
    if (fp - sp > LARGEST_STENCIL_FRAME + LARGEST_SHIM_FRAME ||
        !returns_to_evaluator(walk, word_at(walk, fp + WORD), &shim) || !shim)
        return -1;
    for (int size = (int)(fp - sp) - WORD; size >= 0; size -= WORD)
        if (word_at(walk, sp + (uint64_t)size) - shim < LONGEST_SHIM)
            return size;
    return -1;
}

/* x86-64 only. On aarch64 every stencil that makes a call has a frame record. */
static bool search_stack(const struct usp_jit_walk *walk, const struct usp_slow_path *path,
                         struct usp_row *row)
{
    const struct usp_arch *arch = walk->snapshot->arch;
    const struct usp_registers *registers = &path->state.registers;
    uint64_t sp = registers->value[arch->sp];
    uint64_t fp = usp_register_known(registers, arch->fp) ? registers->value[arch->fp] : 0;
    bool is_shim = path->frame > walk->first &&
                   is_anonymous(walk, usp_frame_instruction(usp_slow_path_frame(path) - 1));
    int size = minor_of(walk) >= FIRST_WITH_LINKED_SHIM ? distance_to_linked_shim(walk, sp, fp)
               : is_shim                                ? shim_frame_size(walk, sp)
                                                        : distance_to_generated_shim(walk, sp);
    *row = usp_row_near_entry(arch, size);
    row->via = USP_VIA_STACK_SEARCH;
    usp_row_lose(row, arch->callee_saved & ~USP_BIT(arch->fp));
    /* Code that uses FP for something else has pushed it first. */
    if (size > 0 && fp - sp > LARGEST_EVALUATOR_FRAME)
        row->rules.registers[arch->fp] = usp_saved_at(-2 * WORD);
    return size >= 0 && !usp_has_link_register(arch);
}

/* The evaluator may keep a frame pointer that the JIT's code leaves alone, and which skips it. */
static bool is_fp_of_evaluator(const struct usp_jit_walk *walk,
                               const struct usp_registers *registers)
{
    const struct usp_arch *arch = walk->snapshot->arch;
    uint64_t callee;
    return usp_register_known(registers, arch->fp) &&
           usp_landing_at(walk->snapshot, word_at(walk, registers->value[arch->fp] + WORD),
                          &callee) == USP_LANDING_AFTER_CALL &&
           is_evaluator(walk, callee);
}

static enum usp_end step(const struct usp_jit_walk *walk, struct usp_slow_path *path)
{
    const struct usp_registers *registers = &path->state.registers;
    struct usp_row row;
    /* Other generated code may lie just inside a generated shim, so its own instructions go first.
     */
    bool is_left = minor_of(walk) < FIRST_WITH_LINKED_SHIM &&
                   usp_row_from_code_ahead(walk->snapshot, registers->pc, &row) &&
                   !usp_slow_path_try(path, &row, 0);
    if (is_left || (search_stack(walk, path, &row) && !usp_slow_path_try(path, &row, 0)))
        return USP_END_NOT_YET;
    return minor_of(walk) < FIRST_WITH_LINKED_SHIM && is_fp_of_evaluator(walk, registers)
               ? USP_END_NO_UNWIND_INFO
               : usp_slow_path_step(path);
}

/* A trace stores its position only before a call that may run other Python code. */
static enum usp_end leave(struct usp_plugin *plugin, struct usp_slow_path *path)
{
    const struct usp_jit_walk *walk = (struct usp_jit_walk *)plugin;
    size_t group = usp_interpreter_count_evaluators(walk->interpreter, walk->first, path->stack);
    enum usp_end end = step(walk, path);
    bool is_from_evaluator = end ||
                             is_evaluator(walk, usp_frame_instruction(usp_slow_path_frame(path))) ||
                             minor_of(walk) >= FIRST_WITH_LINKED_SHIM;
    if (is_from_evaluator && group < (minor_of(walk) < FIRST_WITH_EXACT_CALLERS ? 64U : 1U))
        walk->interpreter->stale_groups |= USP_BIT(group);
    return end;
}

struct usp_plugin *usp_cpython_jit_begin_walk(struct usp_jit_walk *walk,
                                              struct usp_interpreter *interpreter,
                                              const struct usp_snapshot *snapshot, size_t first)
{
    *walk = (struct usp_jit_walk){{.owns = owns, .walk = leave}, interpreter, snapshot, first};
    return &walk->plugin;
}
