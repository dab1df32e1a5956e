/*
 * Rebuilds a file from what a running process has loaded of it. Only root may open a deleted file
 * through /proc, but any user who may trace a process can read its memory.
 */
#pragma once

#include "os/proc.h"
#include "process/code_comparison.h"

/* One of the file's mappings. */
struct usp_loaded_part {
    struct usp_range addresses;
    uint64_t offset;
    bool executable;
};

/*
 * Returns an object with the file's segments and no sections, or NULL. That is enough for its
 * unwind information, its dynamic symbols and its build id. `addresses` are those of the mapping
 * that it is wanted for, since the process may have mapped the file more than once.
 */
struct usp_object *usp_loaded_image_read(int32_t pid, const struct usp_module_identity *identity,
                                         struct usp_range addresses);
/* The same from any memory. `parts` is an stb_ds array, in the order of addresses. */
struct usp_object *usp_loaded_image_rebuild(const char *path, const struct usp_loaded_part *parts,
                                            struct usp_range addresses,
                                            const struct usp_code_source *memory);
