/* Decodes V8's tables that map offsets in bytecode or machine code to positions in the source. */
#pragma once

#include "runtime/v8/instance.h"

enum {
    USP_V8_NO_POSITION = -1
};

struct usp_v8_position {
    uint64_t start;        /* the offset in the code where this position begins */
    int32_t script_offset; /* in UTF-16 units; or USP_V8_NO_POSITION */
    int32_t inlining;      /* an index into the code's inlinings, or USP_V8_NO_POSITION */
};

/* Unpacks a SourcePosition. */
struct usp_v8_position usp_v8_position_from(uint64_t bits);

/* These return stb_ds arrays sorted by `start`, which are empty if V8 has kept no table. */
struct usp_v8_position *usp_v8_positions(const struct usp_v8 *v8, uint64_t table,
                                         unsigned flag_bits);
struct usp_v8_position *usp_v8_bytecode_positions(const struct usp_v8 *v8, uint64_t bytecode);
/* The first item covers the prologue, and has no source position. */
struct usp_v8_position *usp_v8_baseline_positions(const struct usp_v8 *v8, uint64_t table,
                                                  uint64_t bytecode);
