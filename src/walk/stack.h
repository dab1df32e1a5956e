/* The result of a walk. */
#pragma once

#include "arch/arch.h"
#include "rule/rule.h"

/* Why a walk ended. */
enum usp_end {
    USP_END_NOT_YET,
    USP_END_ROOT, /* proved to be the thread's first frame */
    USP_END_STACK_COPY_SHORT,
    USP_END_NO_UNWIND_INFO,
    USP_END_BAD_RULE,
    USP_END_BAD_RETURN_ADDRESS,
    USP_END_UNREADABLE_MEMORY,
    USP_END_REGISTER_MISSING,
    USP_END_MODULE_MISSING,
    USP_END_UNMAPPED_ADDRESS,
    USP_END_DEPTH_LIMIT,
    USP_END_MID_SWITCH,
    USP_END_FRAME_POINTER_CHAIN,
    USP_END_STACK_NOT_RECORDED,
    USP_END_UNSUPPORTED_ARCHITECTURE,
    USP_END_NO_USER_STACK,
    USP_END_CODE_REPLACED,
    USP_END_PROCESS_GONE,
    USP_END_FRAMES_IN_HEAP,
    USP_END_FRAMES_SKIPPED,
    USP_END_RUNTIME_FRAMES_MISSING,
    USP_END_EVENT_SKID,
    USP_END_BRANCH_RECORDS,
    USP_END_COUNT,
};

/* Whether the native frames go all the way. */
static inline bool usp_end_reaches_root(enum usp_end end)
{
    return end == USP_END_ROOT || end == USP_END_RUNTIME_FRAMES_MISSING;
}

const char *usp_end_name(enum usp_end end);
const char *usp_end_explanation(enum usp_end end);
const char *usp_via_name(enum usp_via via);

struct usp_frame {
    uint64_t address;
    uint8_t via; /* enum usp_via */
    /* The instruction of interest is then the call before it, which can be its function's last. */
    bool is_return_address;
    uint8_t mode_bit; /* if the address has it set */
    uint32_t info;    /* see runtime/frame_info.h; 0 if it has none */
};

static inline struct usp_frame usp_frame_at(const struct usp_arch *arch, uint64_t address,
                                            enum usp_via via, bool is_return_address)
{
    return (struct usp_frame){address, via, is_return_address, address & arch->mode_bit, 0};
}

static inline uint64_t usp_frame_instruction(const struct usp_frame *frame)
{
    return frame->address - frame->mode_bit - frame->is_return_address;
}

enum {
    USP_MAX_FRAMES = 16384
};

/* Innermost first. */
struct usp_stack {
    enum usp_end end;
    bool met_wrong_rule; /* a recorded rule led to no caller, whether or not another way did */
    bool is_of_fiber;    /* by the look of it, which the thread pointer may yet refute */
    size_t count;
    struct usp_frame frames[USP_MAX_FRAMES];
};

/* Copies only the frames that are in use. */
static inline void usp_stack_assign(const struct usp_stack *stack, struct usp_stack *copy)
{
    __builtin_memcpy(copy, stack,
                     offsetof(struct usp_stack, frames) + stack->count * sizeof *stack->frames);
}

static inline bool usp_stack_push(struct usp_stack *stack, struct usp_frame frame)
{
    if (stack->count == USP_MAX_FRAMES)
        return false;
    stack->frames[stack->count++] = frame;
    return true;
}
