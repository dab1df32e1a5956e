/* Names for the stubs of the procedure linkage table, which have no symbols of their own. */
#pragma once

#include "symbol/symbol_table.h"

/*
 * Cheap: relocations are read at the first hit. `symbols` names the resolvers of IFUNCs. Returns
 * NULL if memory ran out.
 */
struct usp_plt *usp_plt_create(const struct usp_object *object, struct usp_symbol_table *symbols);
void usp_plt_destroy(struct usp_plt *plt);

/* "puts@plt", or NULL if `address` is in no known stub. It lasts as `plt` does. */
const char *usp_plt_find(struct usp_plt *plt, uint64_t address);
