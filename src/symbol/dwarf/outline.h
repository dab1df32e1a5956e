/* A unit's functions and scopes, found in one pass; and a function's inlined calls, in another. */
#pragma once

#include "symbol/dwarf/unit.h"

#define USP_DWARF_NONE UINT32_MAX

struct usp_dwarf_call {
    uint32_t entry;  /* that names it: its origin if that is in this unit, and else its own */
    uint32_t caller; /* the index of the call that it was inlined in, or USP_DWARF_NONE */
    uint32_t file;   /* where it is made, as a number in the unit's line table */
    uint32_t line;
    const char *name; /* once it is hit */
};

struct usp_dwarf_body {
    struct usp_range_map ranges; /* the values index `calls` */
    /* Where several sequences of lines describe its addresses, its own: see folding.h. */
    const struct usp_dwarf_sequence *sequence;
    /* The name that was last chosen for it, and the symbol that it was chosen at. */
    const char *name;
    uint64_t symbol_start;
    struct usp_dwarf_call calls[]; /* in preorder */
};

struct usp_dwarf_function {
    uint32_t entry;
    struct usp_dwarf_body *body; /* once it is hit */
};

/* An entry that has a function somewhere below it. */
struct usp_dwarf_scope {
    uint64_t entry;
    uint32_t end;
    uint32_t outer; /* or USP_DWARF_NONE */
};

struct usp_dwarf_outline {
    struct usp_range_map ranges; /* the values index `functions` */
    struct usp_dwarf_function *functions;
    struct usp_dwarf_scope *scopes;
    size_t scope_count;
};

/* Each returns NULL only if memory ran out. Damage costs what comes after it. */
const struct usp_dwarf_outline *usp_dwarf_outline(struct usp_dwarf_unit *unit);
struct usp_dwarf_body *usp_dwarf_body(struct usp_dwarf_unit *unit,
                                      struct usp_dwarf_function *function);

/* The innermost function at the address, and of folded ones the first. Or NULL. */
struct usp_dwarf_function *usp_dwarf_function_at(const struct usp_dwarf_outline *outline,
                                                 uint64_t address);
/* The index of the innermost call at the address, or USP_DWARF_NONE. */
uint32_t usp_dwarf_call_at(const struct usp_dwarf_body *body, uint64_t address);
/* The innermost scope around a function's entry, or NULL. */
const struct usp_dwarf_scope *usp_dwarf_scope_of(const struct usp_dwarf_outline *outline,
                                                 uint32_t entry);
