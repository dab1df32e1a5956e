/*
 * A sample holds only the stack that SP is in. On a thread's own, work for a goroutine starts just
 * below the frame that left for it, so a short search finds that frame's return address. The limit
 * on an expression's steps ends the search.
 */
#pragma once

#include "cfi/expression_writer.h"
#include "object/pclntab.h"

/* A row's `fallback_cfa` and `fallback_gap`, for the functions of Go that switch stacks. */
struct usp_go_way_back {
    struct usp_expression_writer cfa; /* which does that search */
    uint8_t gap;
};

void usp_go_way_back_init(struct usp_go_way_back *way_back, const struct usp_arch *arch,
                          const struct usp_pclntab *table);
