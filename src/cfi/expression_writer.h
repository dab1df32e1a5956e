/* Writes the short DWARF expressions that formats other than DWARF need for their rows. */
#pragma once

#include "base/common.h"
#include "cfi/expression_opcodes.h"

/* A zeroed writer is ready. `size` and `code` together are an expression as a row has it. */
struct usp_expression_writer {
    uint8_t size;
    uint8_t code[127];
};

void usp_expression_put(struct usp_expression_writer *writer, uint8_t byte);
void usp_expression_put_number(struct usp_expression_writer *writer, uint64_t number, size_t size);
/* Pushes a register's value plus an offset. */
void usp_expression_put_register(struct usp_expression_writer *writer, unsigned number,
                                 int32_t offset);
/* Adds to the top of the stack. */
void usp_expression_put_sum(struct usp_expression_writer *writer, int32_t addend);

/* Where the expression stands in an stb_ds array, to which it is added unless it was lately. */
int32_t usp_expression_store(const struct usp_expression_writer *writer, uint8_t **expressions);
