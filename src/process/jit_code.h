/*
 * Decides, at each sample, which of a jitdump's functions a generated frame is in. One address can
 * hold many in turn, so each becomes a module of its own in the profile.
 */
#pragma once

#include "process/jit_dumps.h"

/* What the namer needs to name such a module's addresses. */
struct usp_jit_source {
    struct usp_jit_dumps *dumps; /* NULL for other code */
    struct usp_jit_match match;
    /* If the writer had yet to flush its buffer: a span that holds the times of the samples. */
    struct usp_range awaited;
};

/* For one process. It starts zeroed. */
struct usp_jit_code {
    struct usp_jit_dumps *dumps;
    struct {
        struct usp_jit_function_key {
            const struct usp_jit_file *file;
            uint32_t function;
            uint32_t answer;
        } key;
        uint32_t value;
    } * numbers; /* of the modules */
    struct usp_range awaited;
    uint32_t awaited_number;
    uint64_t awaits_since_ns;
};

void usp_jit_code_deinit(struct usp_jit_code *code);

/*
 * Fills in `source` for code that ran within `span`. Returns where the number of its module is
 * kept, which is 0 at first. Returns NULL if no dump will ever say anything of that code.
 */
uint32_t *usp_jit_code_place(struct usp_jit_code *code, uint64_t address, struct usp_range span,
                             struct usp_jit_source *source);
