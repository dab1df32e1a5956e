/*
 * Code that a process has moved out of its file's mapping, but not from its address. Programs do
 * that to get huge pages: they put a copy of their text in anonymous memory, a memfd or a file on
 * hugetlbfs, in place of the text. Such a mapping is called a substitute here.
 *
 * A JIT's memory looks the same, and may lie where a file was before dlclose. So a file's code is
 * first only presumed to be there: because the substitute took its place, or because the file's
 * other mappings lie around it. It is mapped as the file's once that is proved:
 *
 * - by its bytes, if the process's memory can be read;
 * - else by a stack that the file's rules lead to its root, in which a direct call in that code
 *   has made the next frame.
 */
#pragma once

#include "process/code_comparison.h"
#include "walk/walker.h"

/* A zeroed one is empty. */
struct usp_moved_code {
    struct usp_space presumed;
    struct usp_space proved;
    uint32_t tries_left; /* stacks that may still be tried for a proof */
};

void usp_moved_code_deinit(struct usp_moved_code *moved);
/* As fork does. `copy` must be empty. */
void usp_moved_code_copy(const struct usp_moved_code *moved, struct usp_moved_code *copy);

/* Whether memory of this name is of a kind that programs put copies of code in. */
bool usp_path_is_scratch(const char *path);
/* Opens nothing. A module that has not been opened yet may count as a substitute. */
bool usp_mapping_is_substitute(const struct usp_mapping *mapping);

/* Call this before a substitute, or memory that may become one, replaces `addresses` in `space`. */
void usp_moved_code_displace(struct usp_moved_code *moved, const struct usp_space *space,
                             struct usp_range addresses);
/* Call this when a file's own code is mapped there. */
void usp_moved_code_forget(struct usp_moved_code *moved, struct usp_range addresses);

/*
 * Returns the substitute in `space` that a mapping of a file's other parts would come after, or
 * NULL. It is a cheap test of whether to call usp_moved_code_infer, which opens the file.
 */
const struct usp_mapping *usp_substitute_before(const struct usp_space *space, uint64_t address,
                                                uint64_t offset);
/* Presumes the code of a file from where any one of its mappings is, which need not be code. */
void usp_moved_code_infer(struct usp_moved_code *moved, const struct usp_space *space,
                          struct usp_mapping part);

/*
 * Compares the presumed code among `addresses` with the process's bytes, and maps what is equal as
 * its file's. Returns whether there was any, and all was equal.
 */
bool usp_moved_code_compare(struct usp_moved_code *moved, struct usp_space *space,
                            struct usp_range addresses, const struct usp_code_source *source);

/*
 * Seeks a proof if the stack, from frame `first` on, runs through presumed code. Returns whether
 * `space` has changed, so that the stack is to be walked again. `snapshot` is of `space`. Without a
 * `walker`, the frames are those that the kernel found by frame pointers.
 */
bool usp_moved_code_review(struct usp_moved_code *moved, struct usp_space *space,
                           const struct usp_snapshot *snapshot, struct usp_walker *walker,
                           const struct usp_stack *stack, size_t first, int32_t live_pid);
