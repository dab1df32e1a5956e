/* The step from a signal's trampoline to the frame that it interrupted, with four registers. */
#pragma once

#include "rule/step.h"

/* Where the saved registers lie above SP as the trampoline starts. */
struct usp_signal_layout {
    uint32_t pc;
    uint32_t sp;
    uint32_t fp;
    uint32_t link; /* 0 if there is no link register */
};

USP_INLINE enum usp_step_result usp_signal_step(const struct usp_signal_layout *layout,
                                                unsigned word_size, const struct usp_memory *memory,
                                                struct usp_step_state *state)
{
    uint64_t sp = state->sp;
    state->fp_known = usp_memory_read(memory, sp + layout->fp, word_size, &state->fp);
    state->link_known =
        layout->link && usp_memory_read(memory, sp + layout->link, word_size, &state->link);
    return usp_memory_read(memory, sp + layout->pc, word_size, &state->pc) &&
                   usp_memory_read(memory, sp + layout->sp, word_size, &state->sp)
               ? USP_STEPPED
               : USP_STEP_UNREADABLE;
}
