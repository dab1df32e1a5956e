/* Names for kernel addresses, from a file in the form of /proc/kallsyms or from the kernel. */
#pragma once

#include "base/error.h"

/*
 * `text_address` is where the symbol `text_symbol` ("_text") stood when the samples were taken, so
 * that a kernel that has since moved is still named rightly; NULL and 0 if it is the running boot.
 * Cheap: the file is read as far as lookups need it.
 */
struct usp_kernel_symbols *usp_kernel_symbols_create(const char *path, const char *text_symbol,
                                                     uint64_t text_address);
/*
 * For the running kernel. `ask` gives a function's name, from malloc, or NULL. /proc/kallsyms is
 * read where that leaves a doubt, or if `ask` is NULL.
 */
struct usp_kernel_symbols *usp_kernel_symbols_asking(char *(*ask)(const void *, uint64_t address),
                                                     const void *context);
void usp_kernel_symbols_destroy(struct usp_kernel_symbols *symbols);

/* The function that holds `address`, or NULL. The string holds until the next call. */
const char *usp_kernel_symbol(struct usp_kernel_symbols *symbols, uint64_t address);

/* Why lookups found no names (no such file, addresses hidden by kptr_restrict), or NULL. */
const char *usp_kernel_symbols_problem(const struct usp_kernel_symbols *symbols);
