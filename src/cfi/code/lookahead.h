/*
 * A row for one instruction, found by running ahead on paper until the function returns, shows
 * where its frame pointer is, or makes a call at which a record holds.
 */
#pragma once

#include "arch/instruction.h"
#include "cfi/row.h"
#include "object/object.h"

struct usp_lookahead {
    const struct usp_arch *arch;
    uint64_t address;
    struct usp_bytes code;           /* which lies at `address` */
    const struct usp_object *object; /* to fetch that from; NULL if it can be read as it is */
    struct usp_range function;       /* or empty. No path runs on over its end. */
    /* The row recorded for a call, or NULL. If it is given, a path ends at its first call. */
    const struct usp_row *(*row_at)(void *context, uint64_t call);
    /* If it is given, it takes the place of `code`. */
    struct usp_instruction (*fetch)(void *context, uint64_t pc);
    void *context;
    bool trusts_stubs; /* a jump like a PLT's is a tail call, though no epilogue was seen */
    /*
     * For a JIT's method, which `code` holds whole: the one row that it declares for its body, and
     * a test of whether that is sure to hold at an instruction. A call has its return address too.
     */
    const struct usp_row *body_row;
    bool (*is_in_body)(void *context, uint64_t pc, uint64_t return_address);
};

/* `pc` has the mode bit. The row's addresses are left empty. */
bool usp_look_ahead(const struct usp_lookahead *task, uint64_t pc, struct usp_row *row);
/* The same over thousands of instructions. It needs too much stack for a signal handler. */
bool usp_look_far_ahead(const struct usp_lookahead *task, uint64_t pc, struct usp_row *row);
