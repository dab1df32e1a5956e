/* How each architecture's PLT stubs name their slots. */
#pragma once

#include "object/object.h"

struct usp_plt_stub {
    uint64_t slot; /* 0 if no stub starts there */
    uint64_t size; /* at most; the next may start earlier */
};

enum {
    USP_LONGEST_PLT_STUB = 32
};

/* Reads the stub that starts at `address`, if one does. */
struct usp_plt_stub usp_plt_stub_at(const struct usp_object *object, uint64_t address);
/* Stubs start at multiples of this from the start of their section. */
unsigned usp_plt_stub_alignment(const struct usp_arch *arch);
