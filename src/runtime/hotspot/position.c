#include "runtime/hotspot/position.h"

#include "runtime/hotspot/methods.h"

uint64_t usp_jvm_stack_word(const struct usp_jvm_walk *walk, uint64_t address)
{
    uint64_t word;
    return usp_memory_read(&walk->path->snapshot->memory, address, sizeof word, &word) ? word : 0;
}

static uint64_t register_at(const struct usp_arch *arch, const struct usp_position *position,
                            unsigned number)
{
    const struct usp_registers *registers = position->registers;
    /* On aarch64 the interpreter keeps its return address in x19 while a stub computes a sine. */
    if (!registers && (arch->callee_saved & USP_BIT(number)))
        registers = position->stub_registers;
    return number == arch->sp                                   ? position->sp
           : number == arch->fp                                 ? position->fp
           : registers && usp_register_known(registers, number) ? registers->value[number]
                                                                : 0;
}

static enum usp_end evaluate(const struct usp_jvm_walk *walk, const struct usp_position *position,
                             const struct usp_jvm_rule *rule, struct usp_jvm_location location,
                             uint64_t *value)
{
    const struct usp_memory *memory = &walk->path->snapshot->memory;
    bool is_anchored = location.base == USP_JVM_ANCHOR_BASE;
    uint64_t base =
        register_at(walk->jvm->arch, position, is_anchored ? rule->anchor.base : location.base);
    if (is_anchored)
        base = usp_jvm_stack_word(walk, base + (uint64_t)(int64_t)rule->anchor.offset);
    *value = 0;
    if (!location.is_known || !base)
        return location.is_known ? USP_END_REGISTER_MISSING : USP_END_NO_UNWIND_INFO;
    uint64_t address = base + (uint64_t)(int64_t)location.offset;
    if (!location.is_loaded)
        *value = address;
    else if (!usp_memory_read(memory, address, sizeof *value, value))
        return usp_end_for_unreadable(memory, address);
    return USP_END_NOT_YET;
}

static uint64_t value_at(const struct usp_jvm_walk *walk, const struct usp_position *position,
                         const struct usp_jvm_rule *rule, struct usp_jvm_location location)
{
    uint64_t value;
    evaluate(walk, position, rule, location, &value);
    return value;
}

uint32_t usp_interpreted_info(struct usp_jvm *jvm, uint64_t address, uint64_t pool_cache,
                              const uint64_t *bytecodes, size_t count)
{
    struct usp_jvm_method *method = usp_jvm_method_at(jvm, address, pool_cache);
    if (!method)
        return 0;
    int64_t index = count ? -1 : 0;
    uint64_t size = method->bytecode.end - method->bytecode.start;
    for (size_t i = 0; index < 0 && i < count; i++) {
        if (usp_range_holds(method->bytecode, bytecodes[i]))
            index = (int64_t)(bytecodes[i] - method->bytecode.start);
        /* JDK 8's collectors turn the pointer into an index. */
        else if (i + 1 == count && bytecodes[i] < size)
            index = (int64_t)bytecodes[i];
    }
    if (index < 0)
        return 0; /* the frame runs some other method's bytecode */
    if (!method->last_info || method->last_index != index) {
        struct usp_frame_info info = usp_jvm_method_info(jvm, method, index);
        info.traits.execution = USP_EXECUTION_INTERPRETED;
        method->last_index = index;
        method->last_info = usp_frame_infos_add(jvm->runtime->infos, info);
    }
    return method->last_info;
}

static enum usp_end leave_unnamed(struct usp_jvm *jvm, struct usp_position *position)
{
    position->frame.info = usp_runtime_unknown_info(jvm->runtime);
    position->flaw = usp_jvm_late_read_end(jvm, &jvm->freshness.classes);
    return position->flaw ? USP_END_NOT_YET : USP_END_BAD_RETURN_ADDRESS;
}

/* If the Method cannot be located, as during teardown, the frame keeps the interpreter's name. */
static enum usp_end name_interpreted(struct usp_jvm_walk *walk, struct usp_position *position)
{
    struct usp_jvm *jvm = walk->jvm;
    const struct usp_jvm_layout *layout = &jvm->layout;
    struct usp_jvm_location location = position->site.rule.method;
    if (!location.is_known || position->frame.address == walk->unfilled_pc)
        return USP_END_NOT_YET;
    uint64_t method;
    enum usp_end end = evaluate(walk, position, &position->site.rule, location, &method);
    if (end)
        return end == USP_END_REGISTER_MISSING && !location.is_loaded ? USP_END_NOT_YET : end;
    uint64_t slot = position->fp + (uint64_t)(layout->bytecode_slot * USP_JVM_WORD);
    uint64_t bytecodes[] = {register_at(jvm->arch, position, layout->bytecode_register),
                            usp_jvm_stack_word(walk, slot)};
    bool is_whole = position->site.role == USP_ROLE_INTERPRETING && location.is_loaded &&
                    location.base == jvm->arch->fp;
    uint64_t pool_cache =
        is_whole ? usp_jvm_stack_word(walk, slot + USP_JVM_POOL_CACHE_SLOT * USP_JVM_WORD) : 0;
    position->frame.info = usp_interpreted_info(jvm, method, pool_cache, bytecodes,
                                                is_whole ? USP_COUNT(bytecodes) : 0);
    return position->frame.info ? USP_END_NOT_YET : leave_unnamed(jvm, position);
}

static enum usp_end find_site(struct usp_jvm *jvm, struct usp_position *position)
{
    const struct usp_jvm_site *site = usp_jvm_site_of(jvm, &position->frame);
    if (!site)
        return usp_jvm_late_read_end(jvm, &jvm->freshness.code) ?: USP_END_BAD_RETURN_ADDRESS;
    position->site = *site;
    position->frame.info = site->info;
    return USP_END_NOT_YET;
}

enum usp_end usp_position_identify(struct usp_jvm_walk *walk, struct usp_position *position)
{
    struct usp_jvm *jvm = walk->jvm;
    enum usp_end end = find_site(jvm, position);
    if (!end && position->site.role == USP_ROLE_DEOPTIMISED) {
        const struct usp_blob *blob = position->site.blob;
        uint64_t original =
            usp_jvm_stack_word(walk, position->sp + (uint64_t)(int64_t)blob->original_pc_offset);
        if (!usp_range_holds(blob->code, original))
            return USP_END_BAD_RETURN_ADDRESS;
        position->frame.address = original;
        position->frame.is_return_address = true;
        end = find_site(jvm, position);
    }
    if (end)
        return end;
    if (position->site.role == USP_ROLE_ENTERING || position->site.role == USP_ROLE_INTERPRETING)
        return name_interpreted(walk, position);
    return position->frame.info ? USP_END_NOT_YET : leave_unnamed(jvm, position);
}

static size_t read_from_blob(void *context, uint64_t address, size_t size, void *out)
{
    const struct usp_blob *blob = context;
    struct usp_bytes bytes = usp_slice_up_to(blob->copy, address - blob->addresses.start, size);
    if (bytes.size)
        memcpy(out, bytes.data, bytes.size);
    return bytes.size;
}

/* Generated code is read from its copy, since the thread or the JVM may have ended by now. */
static bool follows_call(const struct usp_jvm_walk *walk, const struct usp_position *caller)
{
    struct usp_snapshot snapshot = *walk->path->snapshot;
    if (caller->site.blob) {
        snapshot.read_code = read_from_blob;
        snapshot.code_context = caller->site.blob;
    }
    return usp_rule_cache_landing(walk->path->cache, &snapshot, caller->frame.address, false) ==
           USP_LANDING_AFTER_CALL;
}

/*
 * Checks that the caller's frame lies above the callee's, and sets the caller's floor. Frames of
 * the interpreter and the call stub are located by FP, and all others by SP.
 */
static bool lies_beyond(const struct usp_position *callee, struct usp_position *caller)
{
    enum usp_role role = caller->site.role;
    if (role == USP_ROLE_CALL_STUB || role == USP_ROLE_INTERPRETING) {
        caller->floor = caller->fp;
        return caller->fp > callee->floor && caller->fp % USP_JVM_WORD == 0;
    }
    uint64_t sp = caller->floor = caller->sp;
    /* Only a frame that has made no call can have a size of zero. */
    return sp > callee->floor || (sp == callee->floor && !callee->frame.is_return_address);
}

static enum usp_end check_caller(struct usp_jvm_walk *walk, const struct usp_position *callee,
                                 struct usp_position *caller)
{
    if (usp_plugin_owns(&walk->plugin, &caller->frame)) {
        enum usp_end end = usp_position_identify(walk, caller);
        if (end)
            return end;
    } else if (callee->site.role != USP_ROLE_STUB && callee->site.role != USP_ROLE_CALL_STUB) {
        return USP_END_BAD_RETURN_ADDRESS; /* native code calls Java only through a stub */
    }
    if (!caller->site.is_expected && !follows_call(walk, caller))
        return USP_END_BAD_RETURN_ADDRESS;
    return lies_beyond(callee, caller) ? USP_END_NOT_YET : USP_END_BAD_RULE;
}

/* A thread that has run on since the sample may have noted another PC. */
static enum usp_end read_pc_in_thread(const struct usp_jvm_walk *walk,
                                      const struct usp_position *position,
                                      struct usp_jvm_location location, uint64_t *pc)
{
    uint64_t thread = register_at(walk->jvm->arch, position, location.base);
    if (!walk->is_still || !thread)
        return USP_END_REGISTER_MISSING;
    *pc = usp_remote_word(walk->jvm->remote, thread + (uint64_t)(int64_t)location.offset);
    return USP_END_NOT_YET;
}

static enum usp_end try_rule(struct usp_jvm_walk *walk, const struct usp_position *position,
                             enum usp_jvm_strategy strategy, const struct usp_jvm_rule *rule,
                             struct usp_position *caller)
{
    uint64_t pc;
    enum usp_end end = rule->is_pc_in_thread ? read_pc_in_thread(walk, position, rule->pc, &pc)
                                             : evaluate(walk, position, rule, rule->pc, &pc);
    if (end)
        return end;
    pc &= walk->path->state.address_mask;
    enum usp_via via = strategy >= USP_STRATEGY_AHEAD ? USP_VIA_CODE_ANALYSIS : USP_VIA_RUNTIME;
    *caller = (struct usp_position){.frame = usp_frame_at(walk->jvm->arch, pc, via, true),
                                    .sp = value_at(walk, position, rule, rule->sp),
                                    .fp = value_at(walk, position, rule, rule->fp)};
    if (position->site.role == USP_ROLE_STUB && usp_has_link_register(walk->jvm->arch))
        caller->stub_registers = position->registers;
    if (position->site.blob->kind == USP_BLOB_DEOPTIMISER)
        walk->unfilled_pc = pc;
    end = check_caller(walk, position, caller);
    if (end != USP_END_BAD_RETURN_ADDRESS || !position->site.may_return_elsewhere ||
        caller->site.role != USP_ROLE_COMPILED)
        return end;
    caller->frame.is_return_address = false;
    caller->floor = caller->sp;
    return usp_position_identify(walk, caller);
}

static bool is_read_late(enum usp_end end)
{
    return end == USP_END_CODE_REPLACED || end == USP_END_PROCESS_GONE;
}

enum usp_end usp_position_leave(struct usp_jvm_walk *walk, const struct usp_position *position,
                                struct usp_position *caller)
{
    const struct usp_jvm_site *site = &position->site;
    enum usp_end end = try_rule(walk, position, site->strategies[0], &site->rule, caller);
    /*
     * If the first rule led past the stack's copy, or any rule to code that has gone, a later rule
     * could only be wrong.
     */
    if (!end || end == USP_END_STACK_COPY_SHORT || is_read_late(end))
        return end;
    for (const uint8_t *strategy = site->strategies + 1; *strategy; strategy++) {
        struct usp_jvm_rule rule =
            usp_jvm_rule_by(*strategy, walk->jvm, site->blob, position->frame.address);
        enum usp_end other_end = try_rule(walk, position, *strategy, &rule, caller);
        if (!other_end || is_read_late(other_end))
            return other_end;
    }
    return end;
}
