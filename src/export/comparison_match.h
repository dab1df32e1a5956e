/*
 * Finds the functions of one profile in another. A function is its name and its file, but two
 * builds may lie in different directories and use different versions of a library, and some inputs
 * have no files. So a function is matched by as much of its path as is needed to tell it from the
 * others of its name.
 */
#pragma once

#include "export/call_tree.h"

enum usp_side {
    USP_BEFORE,
    USP_AFTER,
    USP_SIDE_COUNT
};

/*
 * Returns the infos of both trees, each function once, as an stb_ds array that starts with the
 * root's. Sets `places[side]`, from malloc, to the index in it of each info of that side.
 */
struct usp_call_info *usp_match_functions(const struct usp_call_tree sides[USP_SIDE_COUNT],
                                          uint32_t *places[USP_SIDE_COUNT]);
