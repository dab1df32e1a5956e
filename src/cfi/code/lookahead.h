/*
 * A row for one instruction of code whose functions cannot be delimited, as a JIT's: it runs ahead
 * on paper until the function returns, or shows where its frame pointer is.
 */
#pragma once

#include "cfi/row.h"

/* `code` lies at `address`, and holds `pc`. The row's addresses are left empty. */
bool usp_look_ahead(const struct usp_arch *arch, uint64_t address, struct usp_bytes code,
                    uint64_t pc, struct usp_row *row);
