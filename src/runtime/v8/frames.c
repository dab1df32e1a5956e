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

/* Reads the slot at an offset from FP. Returns 0 if the frame has not pushed that slot yet. */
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

static bool has_function(const struct usp_v8_walk *walk, const struct usp_v8_frame *frame)
{
    return usp_v8_is_object(slot_of(walk, frame, USP_V8_FUNCTION_SLOT)) &&
           usp_v8_is_object(slot_of(walk, frame, USP_V8_CONTEXT_SLOT));
}

/* The function that a frame's function slot refers to. */
struct frame_function {
    struct usp_v8_function *function; /* NULL if there is none, or it could not be read */
    bool exists;
    /*
     * Read at the instant of the sample. Otherwise the collector may since have moved another
     * function to that address.
     */
    bool is_from_sample;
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
    const struct usp_cached_object *now = usp_v8_identify(&v8->reader.capturer, object);
    return usp_v8_function(v8, now->start, (uint32_t)now->hash);
}

/*
 * A call passes the callee's JSFunction in a register. Until the frame is built, that register can
 * confirm which function the code belongs to.
 */
static struct frame_function callee_of(struct usp_v8_walk *walk, const struct usp_v8_frame *frame)
{
    uint64_t callee =
        frame->registers->value[usp_has_link_register(walk->snapshot->arch) ? CALLEE_X : USP_RDI];
    bool is_wanted = frame->code && !frame->frame->is_return_address && usp_v8_is_object(callee);
    return (struct frame_function){.function = is_wanted ? function_now(walk->v8, callee) : NULL};
}

static struct frame_function function_of_frame(struct usp_v8_walk *walk,
                                               const struct usp_v8_frame *frame)
{
    struct usp_v8 *v8 = walk->v8;
    if (!has_function(walk, frame))
        return callee_of(walk, frame);
    const struct usp_captured_frame *captured =
        captured_at(walk, frame->registers->value[walk->snapshot->arch->fp]);
    if (captured)
        return (struct frame_function){usp_v8_function(v8, captured->code, captured->fingerprint),
                                       true, true};
    return (struct frame_function){function_now(v8, slot_of(walk, frame, USP_V8_FUNCTION_SLOT)),
                                   true, usp_moment_is_still(walk->moment)};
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
        found ? *found : (struct usp_v8_position){0, USP_V8_NO_POSITION, USP_V8_NO_POSITION};
    struct usp_frame_info chain[MOST_INLINED + 1];
    size_t count = 0;
    while (count < MOST_INLINED && (size_t)position.inlining < arrlenu(code->inlinings)) {
        const struct usp_v8_inlining *inlining = &code->inlinings[position.inlining];
        if (!inlining->function)
            return unknown_info(walk);
        chain[count++] = usp_v8_function_info(inlining->function, position.script_offset);
        position = inlining->call;
    }
    chain[count++] = usp_v8_function_info(code->function, position.script_offset);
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

/*
 * The code was read after the sample, and may have replaced what was running. It is accepted if it
 * belongs to the frame's function, or if it was already there at the time of the sample and the
 * frame does not contradict it.
 */
static bool code_matches_frame(const struct usp_v8_walk *walk, const struct usp_v8_frame *frame,
                               struct frame_function slot)
{
    struct usp_v8_code *code = frame->code;
    bool has_lasted = code->checked_ns >= walk->time_ns &&
                      (code->found_ns <= walk->time_ns || usp_moment_is_still(walk->moment));
    if (code->tier == USP_V8_BASELINE && !code->function && slot.function &&
        usp_v8_function_runs(walk->v8, slot.function, code->bytecode))
        code->function = slot.function;
    if (!code->function)
        return false;
    if (slot.function && slot.function->fingerprint == code->function->fingerprint)
        return code->is_confirmed = true;
    return has_lasted && (walk->v8->layout.is_known || code->is_confirmed) &&
           !(slot.function && slot.is_from_sample);
}

/* The interpreter stores the offset in the frame only before a call. Else a register has it. */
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
        return USP_V8_NO_POSITION;
    /* In a caller, the array's register may have survived the call while the offset's has not. */
    if (!frame->frame->is_return_address && usp_register_known(registers, array) &&
        live < LARGEST_BYTECODE &&
        registers->value[array] == slot_of(walk, frame, layout->bytecode_slot))
        return (int64_t)live;
    return USP_MAX(usp_v8_small_integer(saved) - (int64_t)first, 0);
}

/* Names a frame from its function alone, when there is no compiled code or that code is gone. */
static uint32_t function_info(const struct usp_v8_walk *walk, const struct usp_v8_frame *frame,
                              struct frame_function slot)
{
    struct usp_v8_function *function = slot.function;
    if (!function)
        return unknown_info(walk);
    uint64_t bytecode = slot_of(walk, frame, walk->v8->layout.bytecode_slot);
    bool has_own_bytecode = (slot.is_from_sample && frame->is_builtin) ||
                            usp_v8_function_runs(walk->v8, function, bytecode);
    if (!has_own_bytecode && !slot.is_from_sample)
        return frame->is_builtin && !function->script ? 0 : unknown_info(walk);
    int64_t offset = has_own_bytecode ? bytecode_offset(walk, frame) : USP_V8_NO_POSITION;
    const struct usp_v8_position *position =
        offset < 0 ? NULL : USP_FLOOR(function->positions, (uint64_t)offset);
    struct usp_frame_info info =
        usp_v8_function_info(function, position ? position->script_offset : USP_V8_NO_POSITION);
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
    /* With no info, the frame can still get its name from a perf map or a symbol. */
    if (walk->v8->standing == USP_V8_REFUSED) {
        usp_runtime_note_gap(runtime, NULL);
        return 0;
    }
    if (walk->v8->standing == USP_V8_ON_TRIAL) {
        if (frame->is_builtin && !has_function(walk, frame))
            return 0;
        usp_runtime_note_gap(runtime, NULL);
        return usp_runtime_unknown_info(runtime);
    }
    if (code && code->is_regular_expression && !code->has_gone &&
        !usp_v8_is_object(slot_of(walk, frame, USP_V8_CONTEXT_SLOT)))
        return usp_runtime_stub_info(runtime, "[regular expression]");
    struct frame_function slot = function_of_frame(walk, frame);
    if (code && code->tier && code_matches_frame(walk, frame, slot))
        return compiled_info(walk, frame);
    /*
     * A stub's frame may have a function too, as the entry to WebAssembly does. But if the function
     * has bytecode, the code is a copy of the interpreter and not a stub.
     */
    if (code && !code->tier && !code->has_gone && !(slot.function && slot.function->bytecode))
        return usp_runtime_stub_info(runtime, "[stub]");
    if (slot.exists)
        return function_info(walk, frame, slot);
    if (frame->is_builtin)
        return 0;
    int32_t type = usp_v8_frame_type(walk, frame);
    if (type == walk->v8->layout.wasm_frame_type)
        return usp_runtime_stub_info(runtime, "[WebAssembly]");
    return type ? usp_runtime_stub_info(runtime, "[stub]") : unknown_info(walk);
}
