/* Opening files whose paths a target controls. */
#pragma once

#include "base/error.h"

/* Opens a regular file to read. Returns -1 for anything else, without opening a FIFO or device. */
int usp_open_regular(const char *path, struct usp_error *error);

/* `path` inside `folder`, or as it stands if that is NULL or empty. From malloc. */
char *usp_path_under(const char *folder, const char *path);
