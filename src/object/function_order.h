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

/*
 * A digest of the extents of the FDEs at 16 evenly spread addresses, for when the binary is no
 * longer at hand. 0 means that it is unknown. Recordings store it, so how it is computed must never
 * change.
 */
uint64_t usp_function_order(const struct usp_object *object);

/* Whether `file`, a binary or a debug file with the right code layout, may have that digest. */
bool usp_function_order_fits(const struct usp_object *file, uint64_t order);
