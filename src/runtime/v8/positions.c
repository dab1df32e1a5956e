/* See source-position-table.cc and source-position.h in V8's src/codegen, and src/baseline. */
#include "runtime/v8/positions.h"

#include "base/cursor.h"
#include "base/search.h"
#include "runtime/v8/heap.h"

enum {
    IS_EXTERNAL = 1, /* the position is a line of V8's own source */
    SCRIPT_OFFSET_SHIFT = 1,
    SCRIPT_OFFSET_BITS = 30,
    INLINING_BITS = 16,
    OPERAND_SCALES = 3, /* opcodes 0 and 1 are prefixes that select the two wider scales */
};

struct usp_v8_position usp_v8_position_from(uint64_t bits)
{
    int32_t script_offset = (int32_t)((bits >> SCRIPT_OFFSET_SHIFT) % USP_BIT(SCRIPT_OFFSET_BITS));
    int32_t inlining =
        (int32_t)((bits >> (SCRIPT_OFFSET_SHIFT + SCRIPT_OFFSET_BITS)) % USP_BIT(INLINING_BITS));
    return (struct usp_v8_position){0, bits & IS_EXTERNAL ? USP_V8_NO_POSITION : script_offset - 1,
                                    inlining - 1};
}

static struct usp_cursor cursor_over(const uint8_t *array)
{
    return usp_cursor_over((struct usp_bytes){array, arrlenu(array)});
}

struct usp_v8_position *usp_v8_positions(const struct usp_v8 *v8, uint64_t table,
                                         unsigned flag_bits)
{
    uint8_t *bytes = flag_bits ? usp_v8_bytes(v8, table, v8->layout.array_data) : NULL;
    struct usp_v8_position *positions = NULL;
    uint64_t offset = UINT64_MAX; /* -1 stands for the function's entry */
    uint64_t bits = 0;
    for (struct usp_cursor cursor = cursor_over(bytes); usp_cursor_left(&cursor);) {
        offset += usp_read_uleb(&cursor) >> flag_bits;
        uint64_t zigzag = usp_read_uleb(&cursor);
        bits += zigzag >> 1 ^ -(zigzag & 1);
        struct usp_v8_position position = usp_v8_position_from(bits);
        position.start = offset == UINT64_MAX ? 0 : offset;
        arrput(positions, position);
    }
    arrfree(bytes);
    return positions;
}

struct usp_v8_position *usp_v8_bytecode_positions(const struct usp_v8 *v8, uint64_t bytecode)
{
    return usp_v8_positions(v8, usp_v8_field(v8, bytecode, v8->layout.bytecode_positions),
                            v8->layout.release.position_flag_bits);
}

/* Returns the size of the next bytecode, including its prefix; or 0 if it is not valid. */
static size_t bytecode_size(struct usp_bytes sizes, struct usp_cursor code)
{
    size_t opcode_count = sizes.size / OPERAND_SCALES;
    size_t opcode = usp_read_u8(&code);
    size_t scale = opcode < OPERAND_SCALES - 1 ? opcode + 1 : 0;
    if (scale)
        opcode = usp_read_u8(&code);
    return opcode < opcode_count && !code.failed
               ? sizes.data[scale * opcode_count + opcode] + !!scale
               : 0;
}

/* The table has the size of the prologue, and then the size of each bytecode's machine code. */
struct usp_v8_position *usp_v8_baseline_positions(const struct usp_v8 *v8, uint64_t table,
                                                  uint64_t bytecode)
{
    uint8_t *sizes = usp_v8_bytes(v8, table, v8->layout.array_data);
    uint8_t *bytes = usp_v8_bytes(v8, bytecode, v8->layout.bytecode_data);
    struct usp_v8_position *of_bytecode = usp_v8_bytecode_positions(v8, bytecode);
    struct usp_v8_position *positions = NULL;
    struct usp_v8_position position = {0, USP_V8_NO_POSITION, USP_V8_NO_POSITION};
    arrput(positions, position);
    /* The instance's copy of the layout may point into a file that has been released. */
    const struct usp_v8_layout *in_file = v8->runtime->file->data;
    struct usp_cursor code = cursor_over(bytes);
    bool is_in_step = true;
    for (struct usp_cursor cursor = cursor_over(sizes); usp_cursor_left(&cursor);) {
        position.start += usp_read_uleb(&cursor);
        is_in_step &= !code.failed && !usp_cursor_left(&cursor) == !usp_cursor_left(&code);
        size_t size = bytecode_size(in_file->bytecode_sizes, code);
        const struct usp_v8_position *source =
            size ? USP_FLOOR(of_bytecode, usp_cursor_offset(&code)) : NULL;
        position.script_offset = source ? source->script_offset : USP_V8_NO_POSITION;
        if (usp_cursor_left(&code) &&
            (arrlenu(positions) == 1 || position.script_offset != arrlast(positions).script_offset))
            arrput(positions, position);
        usp_skip(&code, size);
    }
    /* The table belongs to this bytecode only if the two end together. */
    for (size_t i = 0; !is_in_step && i < arrlenu(positions); i++)
        positions[i].script_offset = USP_V8_NO_POSITION;
    arrfree(sizes);
    arrfree(bytes);
    arrfree(of_bytecode);
    return positions;
}
