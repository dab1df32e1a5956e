/*
 * OCaml's CFI for x86-64 is right at ordinary calls, and wrong in a few fixed sequences: after a
 * frame pointer is popped, where the stack is grown or switched, and where an exception is raised.
 * A wrong row there can skip a caller unnoticed, so these are put right before any walk uses them.
 */
#pragma once

#include "cfi/row.h"
#include "object/object.h"

bool usp_needs_ocaml_mending(const struct usp_object *object);

/* For one function. Zero the fields after `context`. */
struct usp_ocaml_mender {
    const struct usp_object *object;
    uint64_t function_start;
    usp_row_visitor *visit;
    void *context;
    /* Where the last instruction stood in one of the sequences. */
    uint8_t stage;
    bool has_pushed_fp; /* as its first instruction, which OCaml's rows do not say */
};

/* A visitor that takes a mender, and passes the rows on, split and corrected. */
bool usp_mend_ocaml_row(void *mender, const struct usp_row *row);
