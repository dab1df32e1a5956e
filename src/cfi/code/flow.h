/* Gives each instruction of a region the state of its frame. */
#pragma once

#include "cfi/code/region.h"

/* `root` is where a program starts, if that is in the region. Entries are already marked. */
void usp_flow_solve(struct usp_region *region, uint64_t root);
