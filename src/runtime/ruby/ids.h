/* Looks up the names of ids, Ruby's interned names. A C method is identified only by its id. */
#pragma once

#include "runtime/capturer.h"
#include "runtime/runtime.h"

/*
 * Searches for the variable that holds the table of names, which has no symbol. Returns its
 * address, or 0.
 */
uint64_t usp_ruby_find_ids(const struct usp_runtime *runtime, struct usp_capturer *capturer);
/* Returns where the id's name is in the process, or an empty range. */
struct usp_range usp_ruby_id_name(struct usp_capturer *capturer, uint64_t ids, uint64_t id);
