#pragma once

#include "walk/snapshot.h"

/*
 * Whether `address` is a label like the one that Boost.Context plants as the return address of a
 * fiber's first function. The code just before it takes its address, and the code there makes a
 * call with no frame and no way back.
 */
bool usp_is_planted_label(const struct usp_snapshot *snapshot, uint64_t address);
