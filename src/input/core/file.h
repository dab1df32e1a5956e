/* Reads an ELF core file: the memory that it holds, and its notes. */
#pragma once

#include "input/core/notes.h"
#include "input/input.h"
#include "object/object.h"

struct usp_core_file {
    struct usp_input input;
    const struct usp_arch *arch;
    struct usp_segment *segments; /* stb_ds array, sorted */
    struct usp_core_notes notes;
    struct usp_error damage; /* empty if the file is whole */
};

/* On success the core has at least one thread. Call usp_core_file_close whatever the result. */
bool usp_core_file_open(struct usp_core_file *core, const char *path, struct usp_error *error);
void usp_core_file_close(struct usp_core_file *core);

/* The segment that covers `address`, whether or not its bytes were dumped; or NULL. */
const struct usp_segment *usp_core_segment(const struct usp_core_file *core, uint64_t address);
/* Returns the memory from `address` to the end of what its segment holds. */
struct usp_bytes usp_core_bytes_at(const struct usp_core_file *core, uint64_t address);
/* Returns how many bytes could be read, starting at `address`. */
size_t usp_core_read(const struct usp_core_file *core, uint64_t address, size_t size, void *out);

/*
 * Opens the ELF image at `address`, from at most `most` bytes of memory. Returns NULL on failure.
 */
struct usp_object *usp_core_image_at(const struct usp_core_file *core, uint64_t address,
                                     size_t most, const char *name);
