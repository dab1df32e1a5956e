/* Evaluates the DWARF expressions of unwind rules, within fixed bounds of steps and stack. */
#pragma once

#include "arch/arch.h"
#include "rule/memory.h"

enum usp_evaluation {
    USP_EVALUATED,
    USP_EVALUATION_MALFORMED,
    USP_EVALUATION_NO_REGISTER,
    USP_EVALUATION_UNREADABLE, /* the result is the address that could not be read */
};

struct usp_expression_context {
    const struct usp_arch *arch;
    const struct usp_registers *registers;
    const struct usp_memory *memory;
    uint64_t bias;       /* run-time address less file address, for DW_OP_addr */
    const uint64_t *cfa; /* starts on the stack; NULL when the CFA itself is wanted */
};

enum usp_evaluation usp_expression_evaluate(const struct usp_expression_context *context,
                                            struct usp_bytes expression, uint64_t *result);
