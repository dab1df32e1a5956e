/* DT_GNU_HASH, which finds a dynamic symbol with a few reads. Only those are fetched. */
#pragma once

#include "object/object.h"

/* The number of dynamic symbols, or 0 if the table is missing or damaged. */
uint64_t usp_gnu_hash_symbol_count(const struct usp_object *object);

/* Gives the indexes of the dynamic symbols that may have this name. False if there is no table. */
bool usp_gnu_hash_candidates(const struct usp_object *object, const char *name,
                             struct usp_range *indexes);
