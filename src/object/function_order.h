/*
 * A rewriter or a linker may reorder functions and leave the code layout as it was. A stripped file
 * still says where its functions are: in .eh_frame_hdr, and in its dynamic symbols.
 */
#pragma once

#include "object/object.h"

/*
 * Whether a sample of the symbols of `debug_file` shows that its functions are not where `object`
 * has them. Functions of equal size that are not exported can change places unseen.
 */
bool usp_functions_are_reordered(const struct usp_object *object,
                                 const struct usp_object *debug_file);
