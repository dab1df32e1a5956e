#include "cfi/expression_writer.h"

#include "base/alloc.h"

#include <string.h>

void usp_expression_put(struct usp_expression_writer *writer, uint8_t byte)
{
    if (writer->size < sizeof writer->code)
        writer->code[writer->size++] = byte;
}

void usp_expression_put_number(struct usp_expression_writer *writer, uint64_t number, size_t size)
{
    for (size_t i = 0; i < size; i++)
        usp_expression_put(writer, (uint8_t)(number >> 8 * i));
}

void usp_expression_put_register(struct usp_expression_writer *writer, unsigned number,
                                 int32_t offset)
{
    usp_expression_put(writer, (uint8_t)(DW_OP_breg0 + number));
    usp_expression_put(writer, 0);
    usp_expression_put_sum(writer, offset);
}

void usp_expression_put_sum(struct usp_expression_writer *writer, int32_t addend)
{
    if (!addend)
        return;
    usp_expression_put(writer, DW_OP_const4s);
    usp_expression_put_number(writer, (uint32_t)addend, sizeof addend);
    usp_expression_put(writer, DW_OP_plus);
}

int32_t usp_expression_store(const struct usp_expression_writer *writer, uint8_t **expressions)
{
    enum {
        BYTES_SEARCHED = 1024
    };
    size_t size = 1 + (size_t)writer->size;
    size_t stored = arrlenu(*expressions);
    size_t searched = USP_MIN(stored, BYTES_SEARCHED);
    const uint8_t *match =
        searched ? memmem(*expressions + stored - searched, searched, writer, size) : NULL;
    if (match)
        return (int32_t)(match - *expressions);
    uint8_t *added = USP_TRY_EXTEND(*expressions, size);
    if (added)
        memcpy(added, writer, size);
    return (int32_t)stored;
}
