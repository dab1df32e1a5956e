#include "runtime/v8/frames.h"

#include "arch/x86_64.h"
#include "base/search.h"
#include "runtime/v8/heap.h"

enum {
    MOST_INLINED = 32,
    /* V8's registers on aarch64. */
    CALLEE_X = 1,
    BYTECODE_OFFSET_X = 19,
    BYTECODE_X = 20,
    LARGEST_BYTECODE = 1 << 24,
};

/* 0 for a slot that the frame has yet to push. */
static uint64_t slot_of(const struct usp_v8_walk *walk, const struct usp_v8_frame *frame,
                        int32_t offset)
{
    const struct usp_arch *arch = walk->snapshot->arch;
    uint64_t address = frame->registers->value[arch->fp] + (uint64_t)(int64_t)offset;
    uint64_t value = 0;
    if (frame->is_built && address >= frame->registers->value[arch->sp])
        usp_memory_read(&walk->snapshot->memory, address, USP_V8_WORD, &value);
    return value;
}

int32_t usp_v8_frame_type(const struct usp_v8_walk *walk, const struct usp_v8_frame *frame)
{
    uint64_t marker = slot_of(walk, frame, USP_V8_CONTEXT_SLOT);
    return marker & USP_V8_HEAP_TAG ? 0 : (int32_t)(marker >> 1);
}

/* The function in a frame's slot. */
struct occupant {
    struct usp_v8_function *function; /* NULL if there is none, or it is unknown */
    bool exists;
    bool is_certain; /* it was read at the instant; else another may have been moved there since */
};

static const struct usp_captured_frame *captured_at(struct usp_v8_walk *walk, uint64_t fp)
{
    const struct usp_capture *capture = &walk->moment->capture;
    uint64_t position =
        (fp - walk->snapshot->registers.value[walk->snapshot->arch->sp]) / USP_V8_WORD;
    for (; walk->next_captured < capture->count; walk->next_captured++) {
        const struct usp_captured_frame *captured = &capture->frames[walk->next_captured];
        if (captured->position >= position)
            return captured->position == position ? captured : NULL;
    }
    return NULL;
}

static struct usp_v8_function *function_now(struct usp_v8 *v8, uint64_t object)
{
    const struct usp_memo *now = usp_v8_identify(&v8->reader.capturer, object);
    return usp_v8_function(v8, now->start, (uint32_t)now->print);
}

/* A function is passed itself, so before it has a frame that register may vouch for its code. */
static struct occupant callee_of(struct usp_v8_walk *walk, const struct usp_v8_frame *frame)
{
    uint64_t callee =
        frame->registers->value[usp_has_link_register(walk->snapshot->arch) ? CALLEE_X : USP_RDI];
    bool is_wanted = frame->code && !frame->frame->is_return_address && usp_v8_is_object(callee);
    return (struct occupant){.function = is_wanted ? function_now(walk->v8, callee) : NULL};
}

static struct occupant occupant_of(struct usp_v8_walk *walk, const struct usp_v8_frame *frame)
{
    struct usp_v8 *v8 = walk->v8;
    uint64_t function = slot_of(walk, frame, USP_V8_FUNCTION_SLOT);
    if (!usp_v8_is_object(function) || !usp_v8_is_object(slot_of(walk, frame, USP_V8_CONTEXT_SLOT)))
        return callee_of(walk, frame);
    const struct usp_captured_frame *captured =
        captured_at(walk, frame->registers->value[walk->snapshot->arch->fp]);
    if (captured)
        return (struct occupant){usp_v8_function(v8, captured->code, captured->fingerprint), true,
                                 true};
    return (struct occupant){function_now(v8, function), true, usp_moment_is_still(walk->moment)};
}

static uint32_t add(const struct usp_v8_walk *walk, struct usp_frame_info info)
{
    return usp_frame_infos_add(walk->v8->runtime->infos, info);
}

static uint32_t unknown_info(const struct usp_v8_walk *walk)
{
    struct usp_runtime *runtime = walk->v8->runtime;
    usp_runtime_note_late_read(runtime);
    if (walk->moment->lacks_captures && !runtime->warning)
        runtime->warning =
            usp_strdup("some JavaScript frames are unknown: their functions had moved "
                       "before the perf engine read them; use --engine ebpf or ptrace");
    return usp_runtime_unknown_info(runtime);
}

static uint32_t compiled_info(const struct usp_v8_walk *walk, const struct usp_v8_frame *frame)
{
    const struct usp_v8_code *code = frame->code;
    const struct usp_v8_position *found =
        USP_FLOOR(code->positions, usp_frame_instruction(frame->frame) - code->addresses.start);
    struct usp_v8_position position =
        found ? *found : (struct usp_v8_position){0, USP_V8_NOWHERE, USP_V8_NOWHERE};
    struct usp_frame_info chain[MOST_INLINED + 1];
    size_t count = 0;
    while (count < MOST_INLINED && (size_t)position.inlining < arrlenu(code->inlinings)) {
        const struct usp_v8_inlining *inlining = &code->inlinings[position.inlining];
        if (!inlining->function)
            return unknown_info(walk);
        chain[count++] = usp_v8_function_info(inlining->function, position.place);
        position = inlining->call;
    }
    chain[count++] = usp_v8_function_info(code->function, position.place);
    bool is_approximate = chain[0].traits.is_approximate ||
                          (code->tier == USP_V8_MAGLEV && !frame->frame->is_return_address);
    uint32_t info = 0;
    while (count--) {
        chain[count].caller = info;
        chain[count].traits.execution = USP_EXECUTION_COMPILED;
        chain[count].traits.tier = code->tier;
        chain[count].traits.is_approximate |= is_approximate;
        info = add(walk, chain[count]);
    }
    return info;
}

/* Code is read later than its frame, so it counts only if something vouches for it. */
static bool is_vouched_for(const struct usp_v8_walk *walk, const struct usp_v8_frame *frame,
                           struct occupant occupant)
{
    struct usp_v8_code *code = frame->code;
    bool has_lasted = code->checked_ns >= walk->time_ns &&
                      (code->found_ns <= walk->time_ns || usp_moment_is_still(walk->moment));
    if (code->tier == USP_V8_BASELINE && !code->function && occupant.function &&
        usp_v8_function_runs(walk->v8, occupant.function, code->bytecode))
        code->function = occupant.function;
    if (!code->function)
        return false;
    if (occupant.function && occupant.function->fingerprint == code->function->fingerprint)
        return true;
    return has_lasted && !(occupant.function && occupant.is_certain);
}

/* The frame's slot is written only before a call. While none is under way, a register has it. */
static int64_t bytecode_offset(const struct usp_v8_walk *walk, const struct usp_v8_frame *frame)
{
    const struct usp_v8_layout *layout = &walk->v8->layout;
    const struct usp_registers *registers = frame->registers;
    bool is_x86 = !usp_has_link_register(walk->snapshot->arch);
    unsigned array = is_x86 ? USP_R12 : BYTECODE_X;
    uint64_t first = (uint64_t)layout->bytecode_data - USP_V8_HEAP_TAG;
    uint64_t live = registers->value[is_x86 ? USP_R9 : BYTECODE_OFFSET_X] - first;
    uint64_t saved = slot_of(walk, frame, layout->offset_slot);
    if (!saved || (uint32_t)saved)
        return USP_V8_NOWHERE;
    if (usp_register_known(registers, array) && live < LARGEST_BYTECODE &&
        registers->value[array] == slot_of(walk, frame, layout->bytecode_slot))
        return (int64_t)live;
    return USP_MAX(usp_v8_small_integer(saved) - (int64_t)first, 0);
}

/* Of a function's frame that runs no code of its own; or whose code has gone. */
static uint32_t occupant_info(const struct usp_v8_walk *walk, const struct usp_v8_frame *frame,
                              struct occupant occupant)
{
    struct usp_v8_function *function = occupant.function;
    if (!function)
        return unknown_info(walk);
    uint64_t bytecode = slot_of(walk, frame, walk->v8->layout.bytecode_slot);
    bool has_own_bytecode = (occupant.is_certain && frame->is_builtin) ||
                            usp_v8_function_runs(walk->v8, function, bytecode);
    if (!has_own_bytecode && !occupant.is_certain)
        return frame->is_builtin && !function->script ? 0 : unknown_info(walk);
    int64_t offset = has_own_bytecode ? bytecode_offset(walk, frame) : USP_V8_NOWHERE;
    const struct usp_v8_position *position =
        offset < 0 ? NULL : USP_FLOOR(function->positions, (uint64_t)offset);
    struct usp_frame_info info =
        usp_v8_function_info(function, position ? position->place : USP_V8_NOWHERE);
    if (!frame->is_builtin && offset < 0)
        usp_runtime_note_late_read(walk->v8->runtime);
    info.traits.execution = !function->script                  ? USP_EXECUTION_STUB
                            : frame->is_builtin || offset >= 0 ? USP_EXECUTION_INTERPRETED
                                                               : USP_EXECUTION_COMPILED;
    return add(walk, info);
}

uint32_t usp_v8_frame_info(struct usp_v8_walk *walk, const struct usp_v8_frame *frame)
{
    struct usp_runtime *runtime = walk->v8->runtime;
    const struct usp_v8_code *code = frame->code;
    if (code && code->is_regular_expression && !code->has_gone &&
        !usp_v8_is_object(slot_of(walk, frame, USP_V8_CONTEXT_SLOT)))
        return usp_runtime_stub_info(runtime, "[regular expression]");
    struct occupant occupant = occupant_of(walk, frame);
    if (code && code->tier && is_vouched_for(walk, frame, occupant))
        return compiled_info(walk, frame);
    /* The way into WebAssembly has a function too. A copy of the interpreter is no stub. */
    if (code && !code->tier && !code->has_gone &&
        !(occupant.function && occupant.function->bytecode))
        return usp_runtime_stub_info(runtime, "[stub]");
    if (occupant.exists)
        return occupant_info(walk, frame, occupant);
    if (frame->is_builtin)
        return 0;
    int32_t type = usp_v8_frame_type(walk, frame);
    if (type == walk->v8->layout.wasm_frame_type)
        return usp_runtime_stub_info(runtime, "[WebAssembly]");
    return type ? usp_runtime_stub_info(runtime, "[stub]") : unknown_info(walk);
}
