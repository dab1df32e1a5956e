/* For V8 13.6 to 14.6. See translation-opcode.h and frame-translation-builder.cc in its
 * src/deoptimizer. */
#include "runtime/v8/translation.h"

#include "base/alloc.h"
#include "base/cursor.h"

enum {
    FIRST_BUILTIN_FRAME = 2, /* the opcodes before it begin an interpreted frame */
    FIRST_OTHER_FRAME = 4,
    MOST_OPERANDS = 6,
    MOST_FRAMES = 64, /* several times as deep as Maglev inlines */
};

/* Indexed by opcode. The last opcode, and any above it, repeats part of an earlier translation. */
static const uint8_t operand_counts[] = {6, 4, 3, 3, 2, 1, 3, 4, 3, 3, 3, 1, 0, 0, 3,
                                         3, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
                                         1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 2, 1};
enum {
    REPEAT = USP_COUNT(operand_counts) - 1
};

struct operation {
    uint8_t opcode;
    uint64_t operands[MOST_OPERANDS];
};

static struct operation read_operation(struct usp_cursor *cursor)
{
    struct operation operation = {.opcode = usp_read_u8(cursor)};
    if (operation.opcode > REPEAT)
        return (struct operation){REPEAT, {operation.opcode - USP_COUNT(operand_counts)}};
    for (size_t i = 0; i < operand_counts[operation.opcode]; i++)
        operation.operands[i] = usp_read_uleb(cursor);
    return operation;
}

static int32_t signed_operand(const struct operation *operation, size_t index)
{
    int32_t size = (int32_t)(operation->operands[index] >> 1 & INT32_MAX);
    return operation->operands[index] & 1 ? -size : size;
}

struct usp_v8_virtual_frame *usp_v8_translate(struct usp_bytes translations, uint64_t start,
                                              size_t *budget)
{
    struct usp_cursor cursor = usp_cursor_at(translations, start);
    struct operation begin = read_operation(&cursor);
    /* A repeated operation has the same index in the earlier translation, so read both in step. */
    struct usp_cursor basis = usp_cursor_at(translations, start - begin.operands[0]);
    read_operation(&basis);
    int32_t frame_count = signed_operand(&begin, 2);
    if (frame_count > MOST_FRAMES)
        return NULL;
    struct usp_v8_virtual_frame *frames = NULL;
    uint64_t repeats_left = 0;
    for (; arrlen(frames) < frame_count && !cursor.failed && *budget; --*budget) {
        struct operation earlier = read_operation(&basis);
        struct operation operation = repeats_left ? earlier : read_operation(&cursor);
        if (!repeats_left && operation.opcode == REPEAT) {
            repeats_left = operation.operands[0];
            operation = earlier;
        }
        if (repeats_left && basis.failed)
            usp_cursor_fail(&cursor);
        repeats_left -= !!repeats_left;
        struct usp_v8_virtual_frame frame = {
            signed_operand(&operation, 1),
            operation.opcode < FIRST_BUILTIN_FRAME ? signed_operand(&operation, 0) : -1};
        if (operation.opcode < FIRST_OTHER_FRAME)
            arrput(frames, frame);
    }
    if (cursor.failed || arrlen(frames) < frame_count)
        arrfree(frames);
    return frames;
}
