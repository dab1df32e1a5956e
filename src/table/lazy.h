/* An object's rules, compiled a function at a time when first asked for. Not thread-safe. */
#pragma once

#include "cfi/format.h"

/* What `source` points to must outlive the result. */
struct usp_lazy_table *usp_lazy_table_create(const struct usp_unwind_source *source);
void usp_lazy_table_destroy(struct usp_lazy_table *table);

struct usp_rule usp_lazy_table_rule(struct usp_lazy_table *table, uint64_t address);
/* The full row, for the slow path. */
bool usp_lazy_table_row(struct usp_lazy_table *table, uint64_t address, struct usp_row *row);
/* Where the function that holds `address` starts; `address` itself if none is known. */
uint64_t usp_lazy_table_function(struct usp_lazy_table *table, uint64_t address);
