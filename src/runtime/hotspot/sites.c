#include "runtime/hotspot/sites.h"

#include "arch/instruction.h"
#include "runtime/hotspot/code_cache.h"
#include "runtime/hotspot/flow_analysis.h"
#include "runtime/hotspot/loop_poll.h"
#include "runtime/hotspot/routines.h"
#include "runtime/hotspot/scopes.h"

enum {
    SITE_BITS = 14
};

#define STRATEGIES(name, ...) static const uint8_t name[] = {__VA_ARGS__, USP_STRATEGY_NONE}
STRATEGIES(frameless, USP_STRATEGY_FRAMELESS);
STRATEGIES(in_call_stub, USP_STRATEGY_FRAME_RECORD);
STRATEGIES(at_safepoint, USP_STRATEGY_FRAME_SIZE, USP_STRATEGY_AHEAD);
STRATEGIES(in_method, USP_STRATEGY_AHEAD, USP_STRATEGY_FRAME_SIZE, USP_STRATEGY_FRAMELESS);
STRATEGIES(in_opaque_method, USP_STRATEGY_FRAME_SIZE, USP_STRATEGY_FRAMELESS);
/* A linker is the frameless code that dispatches a method handle. */
STRATEGIES(in_linker, USP_STRATEGY_FROM_START_SLOTS, USP_STRATEGY_FRAMELESS);
STRATEGIES(in_handler, USP_STRATEGY_FRAME_SIZE, USP_STRATEGY_FRAME_SIZE_AND_PUSH,
           USP_STRATEGY_FRAMELESS);
STRATEGIES(under_bytecode, USP_STRATEGY_INTERPRETED);
STRATEGIES(from_start, USP_STRATEGY_FROM_START, USP_STRATEGY_FROM_START_SLOTS);
STRATEGIES(under_from_start, USP_STRATEGY_FROM_START_SLOTS, USP_STRATEGY_FROM_START);
STRATEGIES(in_exception_blob, USP_STRATEGY_FROM_START, USP_STRATEGY_FROM_START_SLOTS,
           USP_STRATEGY_THROWING);
STRATEGIES(in_loop_poll_stub, USP_STRATEGY_LOOP_POLL);
STRATEGIES(in_stub, USP_STRATEGY_AHEAD, USP_STRATEGY_FROM_START, USP_STRATEGY_FROM_START_SLOTS,
           USP_STRATEGY_FRAME_SIZE);
STRATEGIES(under_framed_stub, USP_STRATEGY_FRAME_SIZE, USP_STRATEGY_AHEAD,
           USP_STRATEGY_FROM_START_SLOTS);
STRATEGIES(under_pushing_stub, USP_STRATEGY_AHEAD, USP_STRATEGY_FROM_START_SLOTS);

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
        site->strategies = at_safepoint;
        site->is_expected = true;
    } else if (frame->is_return_address && usp_scopes_next(jvm, blob, pc) == pc) {
        site->strategies = at_safepoint;
        site->is_expected = true;
    } else if (instruction >= blob->stubs && instruction < blob->exception_handler) {
        /* The method's calls pass through these stubs on their way to the callee. */
        site->role = USP_ROLE_STUB;
        site->strategies = frameless;
        site->info = usp_runtime_stub_info(jvm->runtime, "call trampoline");
        return;
    } else if (instruction >= blob->stubs) {
        site->strategies = in_handler;
    } else if (!blob->frame_size) {
        site->strategies = in_linker;
    } else if (pc == blob->verified_entry && !frame->is_return_address) {
        site->strategies = frameless; /* the entry may have been patched into a jump */
    } else {
        site->rule = usp_jvm_rule_ahead(jvm, blob, pc, &reached);
        site->strategies = site->rule.pc.is_known ? in_method : in_opaque_method;
    }
    site->info = usp_scopes_info(jvm, blob, frame, reached);
}

static void describe_interpreter(const struct usp_jvm *jvm, const struct usp_frame *frame,
                                 struct usp_jvm_site *site)
{
    /* A return address may be the very start of its codelet. */
    struct usp_routine codelet = usp_routine_at(jvm, site->blob, frame->address);
    enum usp_entry_kind entry_kind = usp_entry_kind_of(site->blob, &codelet);
    site->role = entry_kind == USP_ENTERED_INTERPRETING   ? USP_ROLE_INTERPRETING
                 : entry_kind == USP_ENTERED_TO_INTERPRET ? USP_ROLE_ENTERING
                                                          : USP_ROLE_STUB;
    site->is_expected = site->role == USP_ROLE_INTERPRETING;
    site->strategies = frame->is_return_address ? under_from_start : from_start;
    /* The interpreter calls with its frame torn down only while it propagates an exception. */
    if (frame->is_return_address && site->is_expected) {
        struct usp_jvm_rule rule =
            usp_jvm_rule_by(USP_STRATEGY_FROM_START_SLOTS, jvm, site->blob, frame->address);
        if (rule.method.is_known || !rule.pc.is_known)
            site->strategies = under_bytecode;
    }
    site->info =
        usp_runtime_stub_info(jvm->runtime, site->is_expected ? site->blob->name : codelet.name);
}

static bool thaws(const char *stub)
{
    return !strncasecmp(stub, "cont_thaw", strlen("cont_thaw")) || strstr(stub, "Cont thaw") ||
           strstr(stub, "return barrier") || strstr(stub, "returnBarrier");
}

/*
 * On aarch64, C2 pushes two words just before it calls the JVM, and the declared frame size leaves
 * them out. That size would lead to a stale word, which may well be a return address.
 */
static bool pushes_before_call(const struct usp_jvm *jvm, const struct usp_blob *blob,
                               uint64_t return_address)
{
    enum {
        PUSH_AND_CALL_SIZE = 8
    };
    if (!usp_has_link_register(jvm->arch))
        return false;
    struct usp_range code = {return_address - PUSH_AND_CALL_SIZE, return_address};
    struct usp_instruction before;
    jvm->arch->decode(usp_blob_bytes(blob, code), code.start, &before);
    return before.operations[0].kind == USP_OP_STORE &&
           (usp_instruction_may_write(jvm->arch, &before) & USP_BIT(jvm->arch->sp));
}

static void describe_stub(const struct usp_jvm *jvm, const struct usp_frame *frame,
                          struct usp_jvm_site *site)
{
    struct usp_blob *blob = site->blob;
    const char *name = usp_routine_at(jvm, blob, frame->address).name;
    site->role = USP_ROLE_STUB;
    /*
     * Some stubs replace their return address with a catch block's. On aarch64, C1 also leaves a
     * monitor by a jump, with the link register set to where the method goes on.
     */
    site->may_return_elsewhere = strstr(name, "_exception") ||
                                 (usp_has_link_register(jvm->arch) && strstr(name, "monitorexit"));
    site->strategies = !frame->is_return_address || !blob->has_oop_maps ? in_stub
                       : pushes_before_call(jvm, blob, frame->address)  ? under_pushing_stub
                                                                        : under_framed_stub;
    if (frame->address == jvm->layout.return_to_call_stub) {
        name = "call_stub";
        site->role = USP_ROLE_CALL_STUB;
        site->strategies = in_call_stub;
        site->is_expected = true;
    } else if (thaws(name)) {
        site->role = USP_ROLE_THAW;
        site->is_expected = true;
    } else if (blob->kind == USP_BLOB_FRAMELESS) {
        site->strategies = frameless;
    } else if (blob->kind == USP_BLOB_EXCEPTION && !frame->is_return_address) {
        site->strategies = in_exception_blob;
    } else if (!frame->is_return_address && usp_is_loop_poll_stub(jvm, blob)) {
        site->strategies = in_loop_poll_stub;
        site->may_return_elsewhere = true; /* from JDK 10 it steps over the poll */
    } else if (blob->kind == USP_BLOB_ADAPTERS) {
        site->strategies = frame->is_return_address ? under_from_start : from_start;
    }
    site->info = usp_runtime_stub_info(jvm->runtime, name);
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
    if (usp_blob_is_nmethod(site->blob))
        describe_nmethod(jvm, frame, site);
    else if (site->blob->kind == USP_BLOB_INTERPRETER)
        describe_interpreter(jvm, frame, site);
    else
        describe_stub(jvm, frame, site);
    for (; !site->rule.pc.is_known; site->strategies++) {
        site->rule = usp_jvm_rule_by(*site->strategies, jvm, site->blob, frame->address);
        if (site->rule.pc.is_known || !site->strategies[1])
            break;
    }
    return site;
}
