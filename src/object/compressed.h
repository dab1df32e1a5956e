/* Compressed sections: SHF_COMPRESSED with zlib or zstd, and GNU's older .zdebug_ form. */
#pragma once

#include "object/object.h"

/* The most that any one section of the object may expand to. */
size_t usp_section_size_limit(const struct usp_object *object);
/* Whether its header claims more than that. */
bool usp_section_is_too_large(const struct usp_object *object, const struct usp_section *section);

/* The section's size once expanded; 0 if its header is damaged or over the limit. */
size_t usp_section_expanded_size(const struct usp_object *object,
                                 const struct usp_section *section);

/* Writes that many bytes to `out`, whether the section is compressed or not. */
bool usp_section_expand(const struct usp_object *object, const struct usp_section *section,
                        void *out);
