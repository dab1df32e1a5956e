/* Mach-O's compact unwind encodings (<mach-o/compact_unwind_encoding.h>). */
#pragma once

#include "cfi/row.h"
#include "object/object.h"

/* Whether it describes a frame, and does not stand for no information or for an FDE. */
bool usp_compact_has_frame(const struct usp_arch *arch, uint32_t encoding);

/*
 * The row that holds between the prologue and the epilogue of the function at `start`. It has no
 * addresses. Returns NULL, or what is wrong with the encoding.
 */
const char *usp_compact_row(const struct usp_object *object, uint64_t start, uint32_t encoding,
                            struct usp_row *row);
