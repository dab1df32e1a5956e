/* V8's tables from offsets in bytecode or machine code to places in the source. */
#pragma once

#include "runtime/v8/instance.h"

enum {
    USP_V8_NOWHERE = -1
};

struct usp_v8_position {
    uint64_t start;   /* the offset from which it holds */
    int32_t place;    /* in its script, in units; or USP_V8_NOWHERE */
    int32_t inlining; /* or USP_V8_NOWHERE */
};

/* A SourcePosition. */
struct usp_v8_position usp_v8_position_from(uint64_t bits);

/* These give stb_ds arrays, by rising offset. They are empty where V8 has kept no table. */
struct usp_v8_position *usp_v8_positions(const struct usp_v8 *v8, uint64_t table);
struct usp_v8_position *usp_v8_bytecode_positions(const struct usp_v8 *v8, uint64_t bytecode);
/* The first is of the prologue, and is nowhere. */
struct usp_v8_position *usp_v8_baseline_positions(const struct usp_v8 *v8, uint64_t table,
                                                  uint64_t bytecode);
