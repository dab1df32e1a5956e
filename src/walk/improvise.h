/* Rows for a frame that no table describes. The walker takes the first that leads to a call. */
#pragma once

#include "walk/snapshot.h"
#include "walk/stack.h"

enum {
    USP_MOST_IMPROVISED_ROWS = 3
};

/* Of a function that has pushed so many bytes since it was called, and changed nothing. */
struct usp_row usp_row_near_entry(const struct usp_arch *arch, int pushed);

/* See cfi/code/lookahead.h. `pc` has the mode bit. */
bool usp_row_from_code_ahead(const struct usp_snapshot *snapshot, uint64_t pc, struct usp_row *row);

/* Of the code that this reads where there is no file. It is 0 only if that cannot be read. */
uint32_t usp_hash_of_code_around(const struct usp_snapshot *snapshot, uint64_t pc);

/* Whether the code at `pc` is a signal's trampoline, whose row this then gives. */
bool usp_is_in_trampoline(const struct usp_snapshot *snapshot, uint64_t pc, struct usp_row *row);

/*
 * `registers` are those of `frame`. Returns how many rows there are, the likeliest first. So many
 * of them are `proved` by the code, and the rest are guesses.
 */
size_t usp_improvise(const struct usp_snapshot *snapshot, const struct usp_frame *frame,
                     const struct usp_registers *registers,
                     struct usp_row rows[USP_MOST_IMPROVISED_ROWS], size_t *proved);
