/*
 * All the methods that run between entering YJIT's code and leaving it share one native frame. The
 * frame holds three saved registers, and at times a few more. See gen_entry_prologue in Ruby's
 * yjit/src/codegen.rs.
 */
#include "runtime/ruby/yjit.h"

#include "walk/improvise.h"
#include "walk/row_choice.h"

enum {
    WORD = sizeof(uint64_t),
    LARGEST_FRAME = 24 * WORD,
};

static bool owns(const struct usp_plugin *plugin, uint64_t address)
{
    const struct usp_mapping *mapping =
        usp_space_find(((const struct usp_jit_walk *)plugin)->snapshot->space, address);
    return mapping && mapping->module->anonymous;
}

/* Whether the address follows an indirect call in Ruby's file, which is how YJIT is entered. */
static bool returns_to_ruby(const struct usp_jit_walk *walk, uint64_t address)
{
    const struct usp_runtime *runtime = walk->interpreter->runtime;
    const struct usp_segment *segment =
        usp_object_segment(runtime->file->module->object, address - runtime->bias);
    uint64_t callee;
    return segment && segment->executable &&
           usp_landing_at(walk->snapshot, address, &callee) == USP_LANDING_AFTER_CALL && !callee;
}

/* Searches upwards from SP for the return address into Ruby. */
static bool find_row(const struct usp_jit_walk *walk, const struct usp_registers *registers,
                     struct usp_row *row)
{
    const struct usp_arch *arch = walk->snapshot->arch;
    uint64_t sp = registers->value[arch->sp];
    uint64_t word;
    for (int size = 0; size <= LARGEST_FRAME &&
                       usp_memory_read(&walk->snapshot->memory, sp + (uint64_t)size, WORD, &word);
         size += WORD) {
        if (!returns_to_ruby(walk, word))
            continue;
        *row = usp_row_near_entry(arch, size);
        row->via = USP_VIA_STACK_SEARCH;
        USP_EACH_BIT (number, arch->callee_saved & ~USP_BIT(arch->fp))
            row->rules.registers[number].where = USP_UNDEFINED;
        if (registers->value[arch->fp] == sp + (uint64_t)size - WORD) /* as with --yjit-perf */
            row->rules.registers[arch->fp] =
                (struct usp_register_rule){.where = USP_AT_CFA, .offset = -2 * WORD};
        return true;
    }
    return false;
}

static enum usp_end leave(struct usp_plugin *plugin, struct usp_slow_path *path)
{
    struct usp_jit_walk *walk = (struct usp_jit_walk *)plugin;
    walk->interpreter->stale_groups |=
        !usp_interpreter_count_evaluators(walk->interpreter, walk->first, path->stack);
    struct usp_row row;
    if (!usp_has_link_register(walk->snapshot->arch) &&
        find_row(walk, &path->state.registers, &row) && !usp_slow_path_try(path, &row, 0))
        return USP_END_NOT_YET;
    return usp_slow_path_step(path);
}

struct usp_plugin *usp_yjit_begin_walk(struct usp_jit_walk *walk,
                                       struct usp_interpreter *interpreter,
                                       const struct usp_snapshot *snapshot, size_t first)
{
    *walk = (struct usp_jit_walk){{.owns = owns, .walk = leave}, interpreter, snapshot, first};
    return &walk->plugin;
}
