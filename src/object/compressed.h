/* Compressed sections: SHF_COMPRESSED with zlib or zstd, and GNU's older .zdebug_ form. */
#pragma once

#include "object/object.h"

#define USP_SECTION_SIZE_LIMIT (UINT64_C(8) << 30)

/* The size of the section's contents once expanded; 0 if its header is damaged or over the limit.
 */
size_t usp_section_expanded_size(const struct usp_object *object,
                                 const struct usp_section *section);

/* Writes that many bytes to `out`, whether the section is compressed or not. */
bool usp_section_expand(const struct usp_object *object, const struct usp_section *section,
                        void *out);
