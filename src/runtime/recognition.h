/* Tells which runtimes a file holds, by the symbols that it defines. */
#pragma once

#include "runtime/runtime.h"

/* Returns an stb_ds array of the runtimes in an open module. It is NULL for nearly every file. */
struct usp_runtime_file *usp_runtime_files_of(struct usp_module *module, bool only_off_stack);
/* Sets the file's `data` or its `problem`, unless that has been done. */
void usp_runtime_file_read(struct usp_runtime_file *file);
void usp_runtime_files_free(struct usp_runtime_file *files);

/* Guesses from the name alone, for a program that has not been started or opened yet. */
bool usp_is_named_like_interpreter(const char *path);
