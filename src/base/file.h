/* Opening files whose paths a target controls. */
#pragma once

#include "base/error.h"

/* Opens a regular file to read. Returns -1 for anything else, without opening a FIFO or device. */
int usp_open_regular(const char *path, struct usp_error *error);
