#include "walk/stack.h"

static const struct {
    const char *name;
    const char *explanation;
} ends[USP_END_COUNT] = {
    [USP_END_NOT_YET] = {"unknown", "the walk has not ended"},
    [USP_END_ROOT] = {"root", "the thread's first frame was reached"},
    [USP_END_STACK_COPY_SHORT] = {"stack-copy-short",
                                  "the outer frames lie beyond the sample's copy of the stack"},
    [USP_END_NO_UNWIND_INFO] = {"no-unwind-info", "nothing says how to leave this code"},
    [USP_END_BAD_RULE] = {"bad-rule", "the unwind information is damaged, or leads nowhere"},
    [USP_END_BAD_RETURN_ADDRESS] = {"bad-return-address",
                                    "what should be a return address is not one"},
    [USP_END_UNREADABLE_MEMORY] = {"unreadable-memory",
                                   "a rule needs memory that was not captured"},
    [USP_END_REGISTER_MISSING] = {"register-missing",
                                  "a rule needs a register whose value is not known"},
    [USP_END_MODULE_MISSING] = {"module-missing", "the mapped file is gone or has changed"},
    [USP_END_UNMAPPED_ADDRESS] = {"unmapped-address", "no code is known to be mapped there"},
    [USP_END_DEPTH_LIMIT] = {"depth-limit", "the stack has more than 16,384 frames"},
    [USP_END_MID_SWITCH] = {"mid-switch", "a throw or a context switch is replacing the stack"},
    [USP_END_FRAME_POINTER_CHAIN] = {"frame-pointer-chain",
                                     "may miss callers; use perf record --call-graph dwarf"},
    [USP_END_STACK_NOT_RECORDED] = {"stack-not-recorded", "use perf record --call-graph dwarf"},
    [USP_END_UNSUPPORTED_ARCHITECTURE] = {"unsupported-architecture",
                                          "the task's architecture cannot be unwound"},
    [USP_END_NO_USER_STACK] = {"no-user-stack",
                               "a kernel thread, or a task midway through exec or exit"},
    [USP_END_CODE_REPLACED] = {"code-replaced",
                               "the runtime may have freed this code before it could be read"},
    [USP_END_PROCESS_GONE] = {"process-gone", "the runtime ended before this code could be read"},
    [USP_END_FRAMES_IN_HEAP] =
        {"frames-in-heap",
         "a virtual thread has more frames, which only the ptrace engine can read"},
    [USP_END_FRAMES_SKIPPED] = {"frames-skipped",
                                "some native frames are missing; the runtime gave those beyond"},
    [USP_END_RUNTIME_FRAMES_MISSING] =
        {"runtime-frames-missing", "the native stack is whole, but a runtime in it gave no frames"},
    [USP_END_EVENT_SKID] = {"event-skid",
                            "the thread had moved on from a precise event; record without :p"},
    [USP_END_BRANCH_RECORDS] =
        {"branch-records", "the CPU kept only some callers; use perf record --call-graph dwarf"},
};

const char *usp_end_name(enum usp_end end)
{
    return ends[end].name;
}

const char *usp_end_explanation(enum usp_end end)
{
    return ends[end].explanation;
}

const char *usp_via_name(enum usp_via via)
{
    static const char *const names[USP_VIA_COUNT] = {
        [USP_VIA_REGISTERS] = "registers",
        [USP_VIA_CFI] = "cfi",
        [USP_VIA_SFRAME] = "sframe",
        [USP_VIA_EXIDX] = "exidx",
        [USP_VIA_COMPACT_UNWIND] = "compact-unwind",
        [USP_VIA_PCLNTAB] = "pclntab",
        [USP_VIA_STACK_SWITCH] = "stack-switch",
        [USP_VIA_CODE_ANALYSIS] = "code-analysis",
        [USP_VIA_SIGNAL_FRAME] = "signal-frame",
        [USP_VIA_FRAME_POINTER] = "frame-pointer",
        [USP_VIA_STACK_SEARCH] = "stack-search",
        [USP_VIA_KERNEL] = "kernel",
        [USP_VIA_RUNTIME] = "runtime",
        [USP_VIA_FRAME_ANCHOR] = "frame-anchor",
        [USP_VIA_HEAP] = "heap",
        [USP_VIA_BRANCH_RECORD] = "branch-record",
    };
    return names[via];
}
