/* The instructions of a native function, read from its binary. */
#pragma once

#include "export/annotate/listing.h"
#include "symbol/disassembler.h"

struct usp_code_row {
    uint64_t address;
    const char *text;
    uint64_t target;  /* of a direct call or jump; else 0 */
    const char *file; /* of the function's own line; or NULL */
    uint32_t line;
    const char *callee; /* the inlined function that the instruction is of; or NULL */
    struct usp_sums tally;
    usp_id sampled_callee;
};

/* One symbol's code: the function, a part of it, or a caller into which it is inlined. */
struct usp_code_part {
    struct usp_range addresses;
    usp_id name;
    usp_id location; /* one that lies in it */
    bool is_caller;
    struct usp_code_row *rows; /* stb_ds array; for a caller, only the inlined instructions */
};

struct usp_function_code {
    const struct usp_binary *binary; /* NULL if the function has none */
    struct usp_code_part *parts;     /* stb_ds array of those that have samples */
    struct usp_range lines;          /* that the instructions have in the function's file */
    struct usp_error problem;        /* an empty message if there is none */
    struct usp_arena text;
};

void usp_code_read(struct usp_function_code *code, const struct usp_listing *listing);
void usp_code_deinit(struct usp_function_code *code);

void usp_list_code(const struct usp_listing *listing, const struct usp_function_code *code);
