/* What the name and the kind of an output mean for the format that is written to it. */
#pragma once

#include "export/export.h"
#include "os/output.h"

/* Returns true if the result would reach only this user. */
bool output_may_hold_kernel_addresses(const struct usp_output *output,
                                      const struct usp_export *format);
/* Returns false, after saying so, if the ending of `path` promises a format that is not written. */
bool output_name_is_honest(const char *path);
