/*
 * SFrame, by binutils' "The SFrame Format", whose version 3 the section numbers are of. Shared by
 * the code that finds a function's descriptor (FDE) and that reads its row entries (FREs).
 */
#pragma once

#include "base/arena.h"
#include "base/cursor.h"
#include "base/intern.h"
#include "cfi/row.h"

/* What an FDE and its header say of one function, in either version. */
struct usp_sframe_function {
    const struct usp_arch *arch;
    struct usp_range addresses;
    struct usp_cursor entries;
    uint32_t entry_count;
    uint8_t start_size; /* of each entry's start address */
    uint8_t block_size; /* after which the entries repeat, as in a PLT; or 0 */
    int8_t fixed_fp;    /* from the CFA, for entries that give none; or 0 */
    int8_t fixed_ra;
    bool flexible;
    bool signal_frame;
};

/* Rows outlive their visit in the walker's cache, so their expressions must never move. */
struct usp_sframe_expressions {
    struct usp_sframe_stored *stored; /* stb_ds array */
    struct usp_intern_set set;
    struct usp_arena arena;
};

void usp_sframe_expressions_deinit(struct usp_sframe_expressions *expressions);

/* Visits at least the rows within `wanted`. Returns NULL, or why they cannot be trusted. */
const char *usp_sframe_rows(const struct usp_sframe_function *function, struct usp_range wanted,
                            struct usp_sframe_expressions *expressions, usp_row_visitor *visit,
                            void *context);

/* Whether it is a table of stubs whose first row is not that of code which was just called. */
bool usp_sframe_misdescribes_stubs(const struct usp_sframe_function *function);
