#include "runtime/hotspot/continuation.h"

#include "runtime/hotspot/heap.h"
#include "runtime/hotspot/routines.h"
#include "runtime/hotspot/threads.h"

#define ENTRY "jdk.internal.vm.Continuation.enterSpecial"
#define RUNNER "jdk.internal.vm.Continuation.run"

enum {
    MOST_SEARCHED_WORDS = 8192,
    MOST_CHUNKS = 1024,
    LARGEST_CHUNK = 16 << 20,
};

static bool is_named(const struct usp_jvm *jvm, const struct usp_frame *frame, const char *name)
{
    const struct usp_frame_info *info = usp_frame_info_at(jvm->runtime->infos, frame->info);
    return info && info->function && !strcmp(info->function, name);
}

bool usp_continuation_starts_at(const struct usp_jvm_walk *walk,
                                const struct usp_position *position)
{
    return position->site.role == USP_ROLE_THAW ||
           (position->site.blob->kind == USP_BLOB_NATIVE_WRAPPER &&
            is_named(walk->jvm, &position->frame, ENTRY));
}

/* A StackChunk's frames are laid out as on a stack, but their links are word offsets from FP. */
struct chunk {
    struct usp_bytes copy;
    uint64_t sp;     /* this and the next two are word indexes into `copy` */
    uint64_t own_sp; /* SP before a call of an interpreted method moved it */
    uint64_t end;
};

static uint64_t word_of(const struct chunk *chunk, uint64_t index)
{
    return usp_u64_at(chunk->copy, index * USP_JVM_WORD);
}

/*
 * The next two functions return the info of the frame at the chunk's SP, and advance to its caller.
 * See stackChunkFrameStream_x86.inline.hpp.
 */
static uint32_t pass_interpreted(struct usp_jvm *jvm, struct chunk *chunk)
{
    uint64_t fp = chunk->sp - 2 + word_of(chunk, chunk->sp - 2);
    uint64_t slot = fp + (uint64_t)jvm->layout.bytecode_slot;
    uint64_t bytecode = word_of(chunk, slot);
    bool is_last = fp + word_of(chunk, slot + USP_JVM_LOCALS_SLOT) + 1 >= chunk->end;
    chunk->sp = is_last ? chunk->end : fp + 2;
    chunk->own_sp = fp + word_of(chunk, fp + (uint64_t)USP_JVM_SENDER_SP_SLOT);
    return usp_interpreted_info(jvm, word_of(chunk, fp + (uint64_t)USP_JVM_METHOD_SLOT),
                                word_of(chunk, slot + USP_JVM_POOL_CACHE_SLOT), &bytecode, 1);
}

static uint32_t pass_compiled(const struct usp_jvm_site *site, struct chunk *chunk)
{
    chunk->sp = chunk->own_sp += (uint64_t)site->blob->frame_size / USP_JVM_WORD;
    if (chunk->sp + 2 >= chunk->end)
        chunk->sp = chunk->end;
    return site->info;
}

static bool add_frames_of(struct usp_jvm_walk *walk, struct chunk chunk)
{
    struct usp_jvm *jvm = walk->jvm;
    while (chunk.sp < chunk.end) {
        uint64_t sp = chunk.sp;
        uint64_t pc = word_of(&chunk, sp - 1) & walk->path->state.address_mask;
        struct usp_frame frame = usp_frame_at(jvm->arch, pc, USP_VIA_HEAP, true);
        const struct usp_jvm_site *site = usp_jvm_site_of(jvm, &frame);
        if (!site || !site->is_expected)
            return false;
        frame.info = site->role == USP_ROLE_INTERPRETING ? pass_interpreted(jvm, &chunk)
                                                         : pass_compiled(site, &chunk);
        if (!frame.info || chunk.sp <= sp || !usp_stack_push(walk->path->stack, frame))
            return false;
    }
    return true;
}

static bool add_chunk(struct usp_jvm_walk *walk, uint64_t object)
{
    struct usp_jvm *jvm = walk->jvm;
    uint64_t start = object + usp_jvm_read(jvm, 0, jvm->layout.chunk_stack);
    uint64_t size = usp_java_int(jvm, object, USP_CHUNK_SIZE);
    struct chunk chunk = {.sp = usp_java_int(jvm, object, USP_CHUNK_SP)};
    /* The first releases of JDK 21 have the size of the arguments in place of `bottom`. */
    chunk.end = usp_java_int(jvm, object, USP_CHUNK_BOTTOM)
                    ?: size - usp_java_int(jvm, object, USP_CHUNK_ARGUMENTS);
    chunk.own_sp = chunk.sp;
    chunk.copy = usp_remote_copy(
        jvm->remote, (struct usp_range){start, start + size * USP_JVM_WORD}, LARGEST_CHUNK);
    bool is_added = chunk.copy.size && add_frames_of(walk, chunk);
    free((void *)chunk.copy.data);
    return is_added;
}

/*
 * The thread changes its chunks whenever it runs, and a collector may move them. They are therefore
 * read only for a stopped thread, and kept only if no collection ran meanwhile.
 */
static bool add_heap_frames(struct usp_jvm_walk *walk)
{
    struct usp_jvm *jvm = walk->jvm;
    uint64_t epoch = walk->is_still && jvm->layout.chunk_stack.size ? usp_java_heap_epoch(jvm) : 0;
    uint64_t thread = epoch ? usp_jvm_thread(jvm, jvm->remote->tid) : 0;
    if (!thread)
        return false;
    uint64_t mounted = usp_java_root(jvm, thread, jvm->layout.thread_virtual);
    uint64_t continuation = usp_java_object(jvm, mounted, USP_THREAD_CONTINUATION);
    uint64_t chunk = usp_java_object(jvm, continuation, USP_CONTINUATION_TAIL);
    size_t first = walk->path->stack->count;
    for (unsigned i = 0; chunk && i < MOST_CHUNKS && add_chunk(walk, chunk); i++)
        chunk = usp_java_object(jvm, chunk, USP_CHUNK_PARENT);
    if (!chunk && walk->path->stack->count > first && usp_java_heap_epoch(jvm) == epoch)
        return true;
    walk->path->stack->count = first;
    return false;
}

/*
 * Thawed frames lie a varying distance below the frame of enterSpecial, and do not point to it.
 * This searches for the end of that frame: the first return address into Continuation.run.
 */
static enum usp_end find_runner(struct usp_jvm_walk *walk, const struct usp_position *position,
                                struct usp_position *caller)
{
    const struct usp_memory *memory = &walk->path->snapshot->memory;
    uint64_t slot = position->sp ?: position->floor;
    for (unsigned i = 0; i < MOST_SEARCHED_WORDS; i++, slot += USP_JVM_WORD) {
        uint64_t pc;
        if (!usp_memory_read(memory, slot, sizeof pc, &pc))
            return usp_end_for_unreadable(memory, slot);
        *caller = (struct usp_position){.frame = usp_frame_at(walk->jvm->arch,
                                                              pc & walk->path->state.address_mask,
                                                              USP_VIA_RUNTIME, true),
                                        .sp = slot + USP_JVM_WORD,
                                        .fp = usp_jvm_stack_word(walk, slot - USP_JVM_WORD),
                                        .floor = slot + USP_JVM_WORD};
        if (usp_plugin_owns(&walk->plugin, &caller->frame) &&
            !usp_position_identify(walk, caller) && caller->site.is_expected &&
            is_named(walk->jvm, &caller->frame, RUNNER))
            return USP_END_NOT_YET;
    }
    return USP_END_NO_UNWIND_INFO;
}

enum usp_end usp_continuation_leave(struct usp_jvm_walk *walk, const struct usp_position *position,
                                    struct usp_position *caller)
{
    struct usp_frame_infos *infos = walk->jvm->runtime->infos;
    struct usp_stack *stack = walk->path->stack;
    struct usp_frame entry = position->frame;
    if (position->site.role == USP_ROLE_THAW) {
        /* Until the return barrier runs, it is only a return address and has no frame. */
        struct usp_routine stub = usp_routine_at(walk->jvm, position->site.blob, entry.address);
        bool is_waiting = entry.is_return_address && entry.address == stub.code.start;
        stack->count -= is_waiting;
        if (!is_waiting || !add_heap_frames(walk))
            walk->flaw = walk->flaw ?: USP_END_FRAMES_IN_HEAP;
        entry.via = USP_VIA_RUNTIME;
    } else {
        stack->count--;
    }
    struct usp_frame_info boundary = {
        .function = usp_frame_infos_text(infos, ENTRY),
        .file = usp_frame_infos_text(infos, "Continuation.java"),
        .kind = &usp_standard_kinds[USP_KIND_JAVA],
        .traits = {.execution = USP_EXECUTION_COMPILED, .is_boundary = true}};
    entry.info = usp_frame_infos_add(infos, boundary);
    return usp_stack_push(stack, entry) ? find_runner(walk, position, caller) : USP_END_DEPTH_LIMIT;
}
