/* Checks an output's name and file type against the format that is written to it. */
#pragma once

#include "export/export.h"
#include "os/output.h"

/* Returns true if the format may hold kernel addresses, and only this user can read the output. */
bool output_may_hold_kernel_addresses(const struct usp_output *output,
                                      const struct usp_export *format);
/* Prints an error and returns false if `path` ends like a format that Unspool does not write. */
bool output_ending_is_supported(const char *path);
