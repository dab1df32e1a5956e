/*
 * Rebuilds a file from what a running process has loaded of it. Only root may open a deleted file
 * through /proc, but any user who may trace a process can read its memory.
 */
#pragma once

#include "os/proc.h"

/*
 * Returns an object with the file's segments and no sections, or NULL. That is enough for its
 * unwind information, its dynamic symbols and its build id.
 */
struct usp_object *usp_loaded_image_read(int32_t pid, const struct usp_module_identity *identity);
