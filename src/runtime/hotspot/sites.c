#include "runtime/hotspot/sites.h"

#include "runtime/hotspot/code_cache.h"
#include "runtime/hotspot/routines.h"
#include "runtime/hotspot/scopes.h"
#include "runtime/hotspot/tracer.h"

enum {
    SITE_BITS = 14
};

#define WAYS(name, ...) static const uint8_t name[] = {__VA_ARGS__, USP_WAY_NONE}
WAYS(frameless, USP_WAY_FRAMELESS);
WAYS(in_call_stub, USP_WAY_FRAME_RECORD);
WAYS(at_safepoint, USP_WAY_DECLARED, USP_WAY_AHEAD);
WAYS(in_method, USP_WAY_AHEAD, USP_WAY_DECLARED, USP_WAY_FRAMELESS);
WAYS(in_obscure_method, USP_WAY_DECLARED, USP_WAY_FRAMELESS);
WAYS(in_linker, USP_WAY_TRACED_SLOTS, USP_WAY_FRAMELESS); /* of method handles */
WAYS(in_handler, USP_WAY_DECLARED, USP_WAY_DECLARED_AND_PUSH, USP_WAY_FRAMELESS);
WAYS(under_bytecode, USP_WAY_INTERPRETED);
WAYS(traced, USP_WAY_TRACED, USP_WAY_TRACED_SLOTS);
WAYS(under_traced, USP_WAY_TRACED_SLOTS, USP_WAY_TRACED);
WAYS(in_catcher, USP_WAY_TRACED, USP_WAY_TRACED_SLOTS, USP_WAY_THROWING);
WAYS(in_stub, USP_WAY_AHEAD, USP_WAY_TRACED, USP_WAY_TRACED_SLOTS, USP_WAY_DECLARED);
WAYS(under_framed_stub, USP_WAY_DECLARED, USP_WAY_AHEAD, USP_WAY_TRACED_SLOTS);

struct usp_jvm_site *usp_jvm_sites_create(void)
{
    return usp_zalloc(1 << SITE_BITS, sizeof(struct usp_jvm_site));
}

static void describe_nmethod(struct usp_jvm *jvm, const struct usp_frame *frame,
                             struct usp_jvm_site *site)
{
    struct usp_blob *blob = site->blob;
    uint64_t reached = 0;
    uint64_t pc = frame->address;
    uint64_t instruction = usp_frame_instruction(frame);
    site->role = USP_ROLE_COMPILED;
    if (pc == blob->deopt_handlers[0] || pc == blob->deopt_handlers[1]) {
        site->role = USP_ROLE_DEOPTIMISED;
        site->ways = at_safepoint;
        site->is_expected = true;
    } else if (frame->is_return_address && usp_scopes_next(jvm, blob, pc) == pc) {
        site->ways = at_safepoint;
        site->is_expected = true;
    } else if (instruction >= blob->stubs && instruction < blob->exception_handler) {
        /* The method's calls pass through these on their way to another. */
        site->role = USP_ROLE_STUB;
        site->ways = frameless;
        site->info = usp_runtime_stub_info(jvm->runtime, "call trampoline");
        return;
    } else if (instruction >= blob->stubs) {
        site->ways = in_handler;
    } else if (!blob->frame_size) {
        site->ways = in_linker;
    } else if (pc == blob->verified_entry && !frame->is_return_address) {
        site->ways = frameless; /* the entry may have been patched into a jump */
    } else {
        site->exit = usp_exit_ahead(jvm, blob, pc, &reached);
        site->ways = site->exit.pc.is_known ? in_method : in_obscure_method;
    }
    site->info = usp_scopes_info(jvm, blob, frame, reached);
}

static void describe_interpreter(const struct usp_jvm *jvm, const struct usp_frame *frame,
                                 struct usp_jvm_site *site)
{
    /* A return address may be the very start of its codelet. */
    struct usp_routine codelet = usp_routine_at(jvm, site->blob, frame->address);
    enum usp_entrance entrance = usp_entrance_of(site->blob, &codelet);
    site->role = entrance == USP_ENTERED_INTERPRETING   ? USP_ROLE_INTERPRETING
                 : entrance == USP_ENTERED_TO_INTERPRET ? USP_ROLE_ENTERING
                                                        : USP_ROLE_STUB;
    site->is_expected = site->role == USP_ROLE_INTERPRETING;
    site->ways = frame->is_return_address ? under_traced : traced;
    /* Only an exception on its way out makes a call with the frame taken down. */
    if (frame->is_return_address && site->is_expected) {
        struct usp_exit exit = usp_exit_by(USP_WAY_TRACED_SLOTS, jvm, site->blob, frame->address);
        if (exit.method.is_known || !exit.pc.is_known)
            site->ways = under_bytecode;
    }
    site->info =
        usp_runtime_stub_info(jvm->runtime, site->is_expected ? site->blob->name : codelet.name);
}

static bool thaws(const char *stub)
{
    return !strncasecmp(stub, "cont_thaw", strlen("cont_thaw")) || strstr(stub, "Cont thaw") ||
           strstr(stub, "return barrier") || strstr(stub, "returnBarrier");
}

static void describe_stub(const struct usp_jvm *jvm, const struct usp_frame *frame,
                          struct usp_jvm_site *site)
{
    struct usp_blob *blob = site->blob;
    const char *name = usp_routine_at(jvm, blob, frame->address).name;
    site->role = USP_ROLE_STUB;
    site->may_return_to_handler = strstr(name, "_exception");
    site->ways = frame->is_return_address && blob->has_oop_maps ? under_framed_stub : in_stub;
    if (frame->address == jvm->layout.return_to_call_stub) {
        name = "call_stub";
        site->role = USP_ROLE_CALL_STUB;
        site->ways = in_call_stub;
        site->is_expected = true;
    } else if (thaws(name)) {
        site->role = USP_ROLE_THAW;
        site->is_expected = true;
    } else if (blob->kind == USP_BLOB_FRAMELESS) {
        site->ways = frameless;
    } else if (blob->kind == USP_BLOB_CATCHER && !frame->is_return_address) {
        site->ways = in_catcher;
    } else if (blob->kind == USP_BLOB_ADAPTERS) {
        site->ways = frame->is_return_address ? under_traced : traced;
    }
    site->info = usp_runtime_stub_info(jvm->runtime, name);
}

static void fill(struct usp_jvm *jvm, const struct usp_frame *frame, struct usp_jvm_site *site)
{
    if (usp_blob_is_nmethod(site->blob))
        describe_nmethod(jvm, frame, site);
    else if (site->blob->kind == USP_BLOB_INTERPRETER)
        describe_interpreter(jvm, frame, site);
    else
        describe_stub(jvm, frame, site);
    for (; !site->exit.pc.is_known; site->ways++) {
        site->exit = usp_exit_by(*site->ways, jvm, site->blob, frame->address);
        if (site->exit.pc.is_known || !site->ways[1])
            return;
    }
}

const struct usp_jvm_site *usp_jvm_site_of(struct usp_jvm *jvm, const struct usp_frame *frame)
{
    uint64_t key = 2 * frame->address + frame->is_return_address;
    struct usp_jvm_site *site = &jvm->sites[usp_hash_bytes(&key, sizeof key) % (1 << SITE_BITS)];
    if (site->key == key && site->info && usp_code_cache_still_has(jvm, site->blob))
        return site;
    struct usp_blob *blob = usp_code_cache_find(jvm, usp_frame_instruction(frame));
    if (!blob)
        return NULL;
    *site = (struct usp_jvm_site){.key = key, .blob = blob};
    fill(jvm, frame, site);
    return site;
}
