/*
 * Which files count as source code. A recording can name any path, and what is read may end up in a
 * page that is shared, so a key or a password file must never pass.
 */
#pragma once

#include "base/common.h"

/* `kind` is the name of a kind of frame, and `path` has no symbolic links. */
bool usp_is_source_name(const char *kind, const char *path);
/* Whether the text starts with a #! line that runs that kind of script. */
bool usp_is_script_of(const char *kind, struct usp_bytes start);
