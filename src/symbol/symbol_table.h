/* One index by address over all the symbol tables that describe an object. */
#pragma once

#include "object/object.h"

/* `files` are the object itself, then any that hold more of its symbols. They outlive the table. */
struct usp_symbol_table *usp_symbol_table_create(const struct usp_object *const *files,
                                                 size_t count);
void usp_symbol_table_destroy(struct usp_symbol_table *table);

/* The readable name of the function that holds `address`, or NULL. It lasts as the table does. */
const char *usp_symbol_table_find(struct usp_symbol_table *table, uint64_t address);
/* The addresses of that function, or none. */
struct usp_range usp_symbol_table_extent(const struct usp_symbol_table *table, uint64_t address);
