/* How far above SP a frame's base register points, worked out from the function's instructions. */
#pragma once

#include "cfi/info.h"

struct usp_frame_size {
    /*
     * The values that the register less SP can have: one, or a few in a realigned frame. Empty if
     * the code sets no bound, as with alloca.
     */
    struct usp_range distances;
    /* If it is empty: where the function starts, if nothing but direct calls lead there. Or 0. */
    uint64_t only_entry;
};

/* For the instruction that holds `address`, and the register `number`. */
struct usp_frame_size usp_frame_size_at(struct usp_unwind_info *info,
                                        const struct usp_object *object, uint64_t address,
                                        unsigned number);
