/*
 * A thread's true call stack, kept from the calls, returns and signals that it executes. It reads
 * no unwind information. A zeroed shadow is that of a thread at its first instruction.
 */
#pragma once

#include "arch/instruction.h"
#include "rule/memory.h"

/* What has become of SP since the last transfer of control. */
enum usp_sp_history {
    USP_SP_FOLLOWED,
    USP_SP_REPLACED,
    USP_SP_FETCHED, /* from outside the frame */
};

/* A frame that waits for its callee. */
struct usp_caller {
    struct usp_registers registers; /* as they will be when it goes on; only SP may be known */
    bool interrupted;               /* by a signal, so it made no call */
    uint64_t pc_slot;   /* of the signal's context, where a handler may change it; or 0 */
    uint8_t sp_history; /* as the signal came */
};

/* One stack. A thread has more where it runs coroutines. */
struct usp_context {
    struct usp_caller *callers; /* stb_ds array, the outermost first */
    bool open_ended;            /* there may be more callers beyond those */
};

/* Where a call has returned to. A longjmp may go there again. */
struct usp_return {
    uint64_t key; /* the PC */
    uint64_t sp;
    size_t depth;      /* how many callers there were */
    uint64_t outer_sp; /* of the innermost of those */
};

struct usp_shadow {
    struct usp_context current;
    struct usp_context *suspended; /* stb_ds array, the latest last */
    struct usp_return *returns;    /* stb_ds map, of the latest to each place */
    uint8_t sp_history;            /* enum usp_sp_history */
};

void usp_shadow_deinit(struct usp_shadow *shadow);
/* As fork does. `copy` must be empty. */
void usp_shadow_copy(const struct usp_shadow *shadow, struct usp_shadow *copy);

struct usp_transition {
    const struct usp_arch *arch;
    const struct usp_registers *before;
    const struct usp_registers *after;
    const struct usp_memory *memory; /* as it is after */
};

enum usp_move {
    USP_MOVE_WITHIN, /* the callers stay as they are */
    USP_MOVE_LOCAL,  /* one more, or one fewer */
    USP_MOVE_FAR,    /* a longjmp, an exception, or a switch of contexts */
};

enum usp_move usp_shadow_execute(struct usp_shadow *shadow,
                                 const struct usp_instruction *instruction,
                                 const struct usp_transition *transition);
void usp_shadow_enter_handler(struct usp_shadow *shadow, const struct usp_transition *transition);
