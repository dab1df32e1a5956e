/*
 * Linkers fold functions whose code is the same (--icf). One address then has several symbols,
 * entries and sequences of lines, and nothing links them. Mixing them would give calls and lines
 * that cannot occur, so one entry is chosen, and these find the symbol and the lines that are its.
 */
#pragma once

#include "symbol/dwarf/lines.h"
#include "symbol/dwarf/outline.h"
#include "symbol/symbol_table.h"

/* The readable name of the best alias that is the function's own, or NULL if none clearly is. */
const char *usp_dwarf_own_symbol(struct usp_dwarf_place function,
                                 const struct usp_symbol_match *match);

/* Of the sequences that hold `address`, the one whose lines fit the function and its calls best. */
const struct usp_dwarf_sequence *usp_dwarf_own_sequence(struct usp_dwarf_place function,
                                                        const struct usp_dwarf_body *body,
                                                        struct usp_dwarf_lines *lines,
                                                        uint64_t address);
