/* Judges a stack that the kernel found by frame pointers, by the rules of its functions. */
#pragma once

#include "walk/rule_cache.h"

/* As usp_walk_check_chain. */
void usp_frame_chain_check(struct usp_rule_cache *cache, const struct usp_snapshot *snapshot,
                           size_t first, struct usp_stack *stack);
