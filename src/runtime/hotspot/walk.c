#include "runtime/hotspot/walk.h"

#include "runtime/hotspot/code_cache.h"
#include "runtime/hotspot/continuation.h"
#include "runtime/hotspot/release_check.h"
#include "runtime/hotspot/threads.h"

static struct usp_position position_of(const struct usp_slow_path *path)
{
    const struct usp_arch *arch = path->snapshot->arch;
    const struct usp_registers *registers = &path->state.registers;
    return (struct usp_position){
        .frame = *usp_slow_path_frame(path),
        .sp = registers->value[arch->sp],
        .fp = usp_register_known(registers, arch->fp) ? registers->value[arch->fp] : 0,
        .floor = registers->value[arch->sp] - usp_slow_path_frame(path)->is_return_address,
        .registers = registers,
    };
}

/* Moves the path to the stack's last frame. Generated code preserves no register but SP and FP. */
static void update_path(struct usp_slow_path *path, const struct usp_position *position)
{
    const struct usp_arch *arch = path->snapshot->arch;
    struct usp_registers *registers = &path->state.registers;
    registers->pc = position->frame.address;
    registers->known = 0;
    usp_register_set(registers, arch->pc, registers->pc);
    usp_register_set(registers, arch->sp, position->sp ?: position->floor);
    if (position->fp)
        usp_register_set(registers, arch->fp, position->fp);
    path->state.beyond_copy = 0;
    path->stall_count = 0;
    path->first_unconfirmed = 0;
    path->frame = path->stack->count - 1;
}

static enum usp_end step(struct usp_jvm_walk *walk, struct usp_position *position)
{
    struct usp_position caller;
    walk->flaw = walk->flaw ?: position->flaw;
    if (position->site.role == USP_ROLE_CALL_STUB)
        walk->call_stub_fp = position->fp;
    enum usp_end end = usp_continuation_starts_at(walk, position)
                           ? usp_continuation_leave(walk, position, &caller)
                           : usp_position_leave(walk, position, &caller);
    if (end == USP_END_REGISTER_MISSING && position->registers && walk->path->state.beyond_copy)
        return USP_END_STACK_COPY_SHORT;
    if (end)
        return end;
    *position = caller;
    return usp_stack_push(walk->path->stack, caller.frame) ? USP_END_NOT_YET : USP_END_DEPTH_LIMIT;
}

/* Reads a JavaFrameAnchor, from the JVM or the sampled stack. SP is 0 if the anchor is not set. */
static struct usp_position anchored(const struct usp_jvm_walk *walk, uint64_t anchor,
                                    bool is_on_stack)
{
    const struct usp_jvm *jvm = walk->jvm;
    const struct usp_jvm_field fields[] = {jvm->layout.anchor_sp, jvm->layout.anchor_fp,
                                           jvm->layout.anchor_pc};
    uint64_t words[USP_COUNT(fields)];
    for (size_t i = 0; i < USP_COUNT(fields); i++)
        words[i] = is_on_stack ? usp_jvm_stack_word(walk, anchor + fields[i].at)
                               : usp_jvm_read(jvm, anchor, fields[i]);
    /* The JVM sets the anchor's PC only on demand. Until then it is where the call pushed it. */
    uint64_t pc = words[2] ?: usp_jvm_stack_word(walk, words[0] - USP_JVM_WORD);
    return (struct usp_position){.frame = usp_frame_at(jvm->arch, pc, USP_VIA_FRAME_ANCHOR, true),
                                 .sp = words[0],
                                 .fp = words[1]};
}

/*
 * A thread records its last Java frame in an anchor when it leaves Java. A call back into Java
 * saves that anchor in a JavaCallWrapper, which the call stub's frame points to.
 */
static struct usp_position last_java_frame(const struct usp_jvm_walk *walk)
{
    struct usp_jvm *jvm = walk->jvm;
    const struct usp_jvm_layout *layout = &jvm->layout;
    if (walk->call_stub_fp) {
        uint64_t slot = walk->call_stub_fp + layout->call_wrapper_slot.at * USP_JVM_WORD;
        return anchored(walk, usp_jvm_stack_word(walk, slot) + layout->call_wrapper_anchor.at,
                        true);
    }
    uint64_t thread = walk->is_still ? usp_jvm_thread(jvm, jvm->remote->tid) : 0;
    return thread ? anchored(walk, thread + layout->thread_anchor.at, false)
                  : (struct usp_position){0};
}

/* Native code that never used FP has not saved it, but the thread's anchor has the value. */
static uint64_t anchor_fp_of(const struct usp_jvm_walk *walk, const struct usp_position *position)
{
    struct usp_position anchor = last_java_frame(walk);
    return position->frame.is_return_address && anchor.sp == position->sp ? anchor.fp : 0;
}

static enum usp_end walk_generated_code(struct usp_plugin *plugin, struct usp_slow_path *path)
{
    struct usp_jvm_walk *walk = (struct usp_jvm_walk *)plugin;
    struct usp_position position = position_of(path);
    walk->path = path;
    walk->has_met_java = true;
    if (!usp_register_known(position.registers, walk->jvm->arch->fp))
        position.fp = anchor_fp_of(walk, &position);
    enum usp_end end = usp_position_identify(walk, &position);
    if (!position.frame.info)
        position.frame.info = usp_runtime_unknown_info(walk->jvm->runtime);
    *usp_slow_path_frame(path) = position.frame;
    if (end) {
        usp_release_check_walk(walk->jvm, end);
        return end;
    }
    while (!end && position.site.blob)
        end = step(walk, &position);
    if (end || walk->call_stub_fp)
        usp_release_check_walk(walk->jvm, end);
    walk->is_outside_java = !end;
    update_path(path, &position);
    return end;
}

static bool is_in_code_cache(const struct usp_plugin *plugin, uint64_t address)
{
    const struct usp_jvm_walk *walk = (const struct usp_jvm_walk *)plugin;
    return !walk->jvm->check.has_failed &&
           usp_range_holds(usp_code_cache_extent(walk->jvm->code), address);
}

static bool resume_at_anchor(struct usp_plugin *plugin, struct usp_slow_path *path)
{
    struct usp_jvm_walk *walk = (struct usp_jvm_walk *)plugin;
    walk->path = path;
    if (!walk->is_outside_java || path->stack->end == USP_END_STACK_COPY_SHORT)
        return false;
    struct usp_position position = last_java_frame(walk);
    if (!position.sp || !usp_plugin_owns(plugin, &position.frame) ||
        !usp_stack_push(path->stack, position.frame))
        return false;
    walk->is_outside_java = false;
    walk->flaw = walk->flaw ?: USP_END_FRAMES_SKIPPED;
    update_path(path, &position);
    return true;
}

struct usp_plugin *usp_jvm_begin_walk(struct usp_jvm_walk *walk, struct usp_jvm *jvm,
                                      const struct usp_moment *moment)
{
    *walk = (struct usp_jvm_walk){
        .plugin = {is_in_code_cache, walk_generated_code, resume_at_anchor},
        .jvm = jvm,
        .is_outside_java = true,
        .is_still = usp_moment_is_still(moment),
    };
    usp_jvm_freshness_begin_walk(jvm, moment);
    return &walk->plugin;
}
