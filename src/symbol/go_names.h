/* Names Go code from the runtime's own table, so that stripping changes nothing. */
#pragma once

#include "object/pclntab.h"
#include "symbol/symbol.h"

/*
 * Whether `address` is in Go's code. If so, sets `count` and fills `symbols` as usp_symbolize()
 * does.
 */
bool usp_go_names_find(const struct usp_pclntab *table, uint64_t address, bool lines,
                       struct usp_symbol symbols[USP_MAX_INLINED], size_t *count);

/* The name of C code that Go's own linker took in, or NULL. The table does not give its end. */
const char *usp_go_names_foreign(const struct usp_pclntab *table, uint64_t address);
