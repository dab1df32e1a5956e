/*
 * The HotSpot JVM, from JDK 8 on.
 *
 * Java frames are on the native stack. Their code is in the code cache, a region made of blobs:
 * compiled methods (nmethods), stubs, and the interpreter, which is generated too. No blob has CFI.
 *
 *   - An interpreted frame has a frame pointer. Slots below FP hold the caller's SP, the Method
 *     and the bytecode pointer.
 *   - A compiled frame has a size that its blob declares, and may use FP as any other register.
 *     Its debug information gives the inlined methods and their bytecode indexes at most calls.
 *   - Native code calls Java through the call stub. When a thread leaves Java, it records its
 *     last Java frame in a JavaFrameAnchor.
 *
 * walk.c takes over the walk at any address in the code cache. code_cache.c finds the blob, and
 * sites.c caches the name and the unwind rule for the address. Where the declared size does not
 * hold, as in prologues and stubs, the rule comes from the instructions (strategy.c). position.c
 * applies the rule and checks the caller. methods.c and scopes.c give names and lines.
 *
 * Nothing is captured at the sample but registers and stack. The JVM is read later, and freshness.h
 * decides whether what is read was there at the time of the sample. Offsets come from the
 * gHotSpotVMStructs tables that libjvm.so exports for debuggers (layout.h). A release that has
 * not been tested must also pass the checks of release_check.h.
 */
#include "runtime/hotspot/code_cache.h"
#include "runtime/hotspot/heap.h"
#include "runtime/hotspot/methods.h"
#include "runtime/hotspot/release_check.h"
#include "runtime/hotspot/sites.h"
#include "runtime/hotspot/threads.h"
#include "runtime/hotspot/urgency.h"
#include "runtime/hotspot/walk.h"

struct state {
    struct usp_jvm jvm;
    struct usp_jvm_walk walk;
};

/* A starting JVM runs stubs to probe the CPU and flush its cache before the call stub exists. */
static bool is_starting(const struct usp_jvm *jvm)
{
    uint64_t word = 0;
    uint64_t address = jvm->layout.call_stub_return.at;
    return jvm->layout.has_all_fields && !jvm->layout.return_to_call_stub &&
           usp_remote_bytes(jvm->remote, address, sizeof word, &word).size == sizeof word;
}

static void *create(struct usp_runtime *runtime, struct usp_error *error)
{
    struct state *state = USP_NEW(struct state);
    struct usp_jvm *jvm = &state->jvm;
    jvm->runtime = runtime;
    jvm->remote = &runtime->remote;
    jvm->arch = runtime->file->module->object->arch;
    if (usp_jvm_layout_read(&jvm->layout, runtime, error)) {
        jvm->code = usp_code_cache_create(jvm);
        if (!jvm->code)
            usp_fail(error, "its layout is not understood: its code is not in its code cache");
    }
    if (!jvm->code) {
        usp_release_check_explain(&jvm->layout, error);
        runtime->is_starting = is_starting(jvm);
        free(state);
        return NULL;
    }
    usp_release_check_init(jvm);
    usp_jvm_freshness_init(jvm);
    jvm->sites = usp_jvm_sites_create();
    jvm->methods = usp_jvm_methods_create();
    jvm->threads = usp_jvm_threads_create();
    jvm->fields = usp_java_fields_create();
    return state;
}

static void destroy(void *state)
{
    struct usp_jvm *jvm = state;
    usp_code_cache_destroy(jvm->code);
    usp_jvm_methods_destroy(jvm->methods);
    usp_jvm_threads_destroy(jvm->threads);
    free(jvm->sites);
    free(jvm->fields);
    free(jvm);
}

static void forget_code(struct usp_jvm *jvm)
{
    usp_code_cache_empty(jvm->code);
    free(jvm->sites);
    jvm->sites = usp_jvm_sites_create();
}

static void forget_infos(void *state)
{
    struct usp_jvm *jvm = state;
    forget_code(jvm);
    usp_jvm_methods_destroy(jvm->methods);
    jvm->methods = usp_jvm_methods_create();
}

static struct usp_plugin *begin_walk(void *context, const struct usp_snapshot *snapshot,
                                     const struct usp_moment *moment, size_t first)
{
    (void)snapshot;
    (void)first;
    struct state *state = context;
    if (usp_code_cache_is_full(state->jvm.code))
        forget_code(&state->jvm);
    return usp_jvm_begin_walk(&state->walk, &state->jvm, moment);
}

static bool meets_code_cache(const struct usp_jvm *jvm, const struct usp_stack *stack)
{
    struct usp_range code = usp_code_cache_extent(jvm->code);
    for (size_t i = 0; i < stack->count; i++)
        if (usp_range_holds(code, usp_frame_instruction(&stack->frames[i])))
            return true;
    return false;
}

static bool end_walk(void *context, struct usp_stack *stack)
{
    struct state *state = context;
    if (state->jvm.check.has_failed && meets_code_cache(&state->jvm, stack))
        usp_runtime_note_gap(state->jvm.runtime, NULL);
    if (state->walk.has_met_java)
        usp_jvm_urgency_note_walk(&state->jvm);
    if (stack->end == USP_END_ROOT && state->walk.flaw)
        stack->end = state->walk.flaw;
    return state->walk.has_met_java;
}

static void note_sample(void *state, const struct usp_moment *moment)
{
    if (!usp_moment_is_still(moment))
        usp_jvm_freshness_watch(state, moment->time_ns);
}

static const char *thread_name(void *state, int32_t tid)
{
    struct usp_jvm *jvm = state;
    return jvm->check.has_failed ? NULL : usp_jvm_thread_name(jvm, tid);
}

const struct usp_runtime_kind usp_hotspot = {
    .frame_kind = &usp_standard_kinds[USP_KIND_JAVA],
    /* The second symbol makes a JVM that is not HotSpot get a warning. */
    .symbols = {"gHotSpotVMStructs", "JNI_CreateJavaVM"},
    .create = create,
    .destroy = destroy,
    .forget_infos = forget_infos,
    .note_sample = note_sample,
    .begin_walk = begin_walk,
    .end_walk = end_walk,

    .thread_name = thread_name,
};
