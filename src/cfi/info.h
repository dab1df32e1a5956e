/*
 * All of one object's unwind information, whatever its kinds. Where two describe an address, the
 * more exact one speaks. Each is opened when first needed. Not thread-safe.
 */
#pragma once

#include "cfi/format.h"

/* What `source` points to must outlive the result. */
struct usp_unwind_info *usp_unwind_info_create(const struct usp_unwind_source *source);
void usp_unwind_info_destroy(struct usp_unwind_info *info);
/* Roughly what it holds, besides the bytes that it has fetched. */
size_t usp_unwind_info_memory(const struct usp_unwind_info *info);

bool usp_unwind_info_find(struct usp_unwind_info *info, uint64_t address,
                          struct usp_function *function);
/* The same, but it analyses no more code. If there is no function, it gives the gap's extent. */
bool usp_unwind_info_find_known(struct usp_unwind_info *info, uint64_t address,
                                struct usp_function *function);
/* Whether a record describes the address. Gives that function's extent, or else the gap's. */
bool usp_unwind_info_recorded(struct usp_unwind_info *info, uint64_t address,
                              struct usp_range *extent);
/* Whether a record starts there, and not in mid-frame as a function's cold part does. */
bool usp_unwind_info_records_entry(struct usp_unwind_info *info, uint64_t address);
/* Replaces a damaged or doubted function with what its machine code says around `address`. */
bool usp_unwind_info_derive(struct usp_unwind_info *info, uint64_t address,
                            struct usp_function *function);
/* All functions, sorted and without overlap, as an stb_ds array for the caller to free. */
struct usp_function *usp_unwind_info_list(struct usp_unwind_info *info, struct usp_damage *damage);

/*
 * Visits the function's rows. Returns false if it is damaged, and notes why unless `damage` is
 * NULL; rows already visited are then not to be trusted.
 */
bool usp_unwind_info_rows(struct usp_unwind_info *info, const struct usp_function *function,
                          usp_row_visitor *visit, void *context, struct usp_damage *damage);
/* The row of `function` that holds `address`. */
bool usp_unwind_info_row_at(struct usp_unwind_info *info, const struct usp_function *function,
                            uint64_t address, struct usp_row *row);

const char *usp_function_format_name(const struct usp_function *function);
