/* Checks an output's name and file type against the format that is written to it. */
#pragma once

#include "export/export.h"
#include "os/output.h"
#include "symbol/search_path.h"

/* Returns true if the format may hold kernel addresses, and only this user can read the output. */
bool output_may_hold_kernel_addresses(const struct usp_output *output,
                                      const struct usp_export *format);
/* Prints an error and returns false if `path` ends like a format that Unspool does not write. */
bool output_ending_is_supported(const char *path);

/* Makes the output no more readable than any source file that `search` finds for it. */
void guard_sources(struct usp_search_path *search, const struct usp_output *output);
