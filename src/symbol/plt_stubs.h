/* How each architecture's PLT stubs name their slots. */
#pragma once

#include "object/object.h"

struct usp_plt_stubs {
    const struct usp_arch *arch;
    uint32_t jump_slot; /* the types of relocation */
    uint32_t global_data;
    uint32_t indirect;
    uint8_t alignment;
    uint8_t longest;
    /* The slot of the stub that starts at `address`, or 0 if none starts there. */
    uint64_t (*slot_of)(const struct usp_object *object, uint64_t address);
};

const struct usp_plt_stubs *usp_plt_stubs_of(const struct usp_arch *arch);
