/*
 * Walks from a thread's registers and memory to its frames.
 *
 * An unwinder holds what makes walks fast, in about 2 MB, and the last walk's result. It serves any
 * number of address spaces, caches and machines, on one thread at a time: give each thread its own.
 * Precise events use up to 4 MB more.
 */
#ifndef UNSPOOL_UNWIND_H
#define UNSPOOL_UNWIND_H

#include <unspool/address_space.h>
#include <unspool/machine.h>

struct usp_unwinder;

USP_PUBLIC int usp_unwinder_create(struct usp_unwinder **unwinder);
USP_PUBLIC void usp_unwinder_destroy(struct usp_unwinder *unwinder);

/* Why a walk ended. Only the first means that the stack is complete. */
enum usp_stop {
    USP_STOP_ROOT = 1,               /* it proved that it reached the thread's first frame */
    USP_STOP_STACK_COPY_SHORT = 2,   /* the next frame lies beyond the copy of the stack */
    USP_STOP_NO_UNWIND_INFO = 3,     /* nothing says how to leave the last frame */
    USP_STOP_BAD_RULE = 4,           /* the unwind information is damaged, or leads nowhere */
    USP_STOP_BAD_RETURN_ADDRESS = 5, /* what should be one is not, and is left out */
    USP_STOP_UNREADABLE_MEMORY = 6,
    USP_STOP_REGISTER_MISSING = 7,
    USP_STOP_MODULE_MISSING =
        8, /* the last frame is in a stand-in, or in a file that has changed */
    USP_STOP_UNMAPPED_ADDRESS = 9, /* the last frame is in no mapping */
    USP_STOP_DEPTH_LIMIT = 10,     /* there are more than 16,384 frames */
    USP_STOP_MID_SWITCH = 11,      /* a throw or a context switch is replacing the stack */
    USP_STOP_NO_USER_STACK = 12,   /* the sample's ABI is USP_ABI_NONE */
    USP_STOP_WRONG_MACHINE = 13,   /* the last frame's module is not for the task's machine */
    USP_STOP_EVENT_SKID = 14       /* the thread had moved on from a precise event's frame */
};

/* A static name such as "root" or "stack-copy-short", or "unknown". */
USP_PUBLIC const char *usp_stop_name(int stop);

/*
 * The arrays have an item for each frame, innermost first. They are the unwinder's, and last until
 * its next walk.
 */
struct usp_unwind_result {
    size_t struct_size;
    size_t frame_count;
    const uint64_t *addresses; /* run-time ones, without signature bits or Thumb's bit */
    /* 1 or 0. Take it from the address to get into the call, which is what to find a name for. */
    const uint8_t *is_return_address;
    const uint8_t *methods; /* enum usp_method */
    /* The last frame's, unless the walk reached the root. NULL if there is none. */
    struct usp_module *stopped_in;
    int32_t stop;    /* enum usp_stop */
    int32_t machine; /* the task's; 0 if there are no frames */
};

/*
 * Copies up to `size` bytes of the task's memory, and returns how many it could; -1 counts as
 * none. It may call the library, but must not use this unwinder, change this address space, or
 * leave by an exception or longjmp.
 */
typedef size_t usp_read_callback(void *context, uint64_t address, size_t size, void *out);

enum usp_unwind_flag {
    /* The task was in the kernel (PERF_RECORD_MISC_KERNEL), so maybe in a system call. */
    USP_UNWIND_IN_KERNEL = 1,
    /*
     * For usp_unwind_perf: the sample has PERF_RECORD_MISC_EXACT_IP. On x86 its registers are then
     * those after the sampled instruction, and the result is the stack of that instruction.
     */
    USP_UNWIND_EXACT_IP = 2,
    /* With that flag: the event is AMD's IBS, whose registers are of many instructions later. */
    USP_UNWIND_LATE_REGISTERS = 4
};

/* PERF_SAMPLE_REGS_USER and PERF_SAMPLE_STACK_USER, as they lie in a sample. */
struct usp_perf_state {
    size_t struct_size;
    int32_t machine;        /* the kernel's */
    int32_t abi;            /* enum usp_abi */
    uint64_t register_mask; /* sample_regs_user; 0 means all */
    const uint64_t *registers;
    size_t register_count; /* that of the mask's bits; under a mask of 0, as many as you have */
    const void *stack;     /* the bytes from SP upwards */
    size_t stack_size;     /* the sample's dyn_size */
    uint64_t flags;        /* enum usp_unwind_flag */
    /* The bits that pointer authentication uses in a code address, or 0 if you do not know. */
    uint64_t signature_mask;
    /* Reads generated code, which makes walks through it more exact. May be NULL. */
    usp_read_callback *read_code;
    void *context;
    uint64_t sample_ip; /* PERF_SAMPLE_IP, for USP_UNWIND_EXACT_IP; 0 means the registers' PC */
};

/*
 * Returns USP_OK however far the walk got; the result says why it ended. USP_ERROR_UNSUPPORTED for
 * the machine or the ABI, and USP_ERROR_NOT_IN_MASK if the PC is not among the registers.
 */
USP_PUBLIC int usp_unwind_perf(struct usp_unwinder *unwinder, const struct usp_address_space *space,
                               const struct usp_perf_state *state,
                               struct usp_unwind_result *result);

/* A thread whose memory can be read: a stopped one, or one in a core. */
struct usp_dwarf_state {
    size_t struct_size;
    int32_t machine; /* the task's; or the kernel's, with the task's ABI */
    int32_t abi;     /* enum usp_abi */
    uint64_t pc;
    const uint64_t *registers; /* by the DWARF numbers of the task's machine */
    size_t register_count;
    uint64_t known_registers; /* bit n says that registers[n] holds; 0 means all */
    usp_read_callback *read_memory;
    void *context;
    /* A copy of some memory, best the stack, which spares calls of read_memory. May be empty. */
    uint64_t stack_address;
    const void *stack;
    size_t stack_size;
    uint64_t flags;          /* enum usp_unwind_flag */
    uint64_t signature_mask; /* as above */
    uint64_t cpsr;           /* on arm, tells Thumb code from ARM; 0 if you do not know */
};

/* The same walk, with the same result. `read_memory` may be NULL only if there is a copy. */
USP_PUBLIC int usp_unwind_dwarf(struct usp_unwinder *unwinder,
                                const struct usp_address_space *space,
                                const struct usp_dwarf_state *state,
                                struct usp_unwind_result *result);

#endif
