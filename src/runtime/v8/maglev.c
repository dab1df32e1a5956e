/* For V8 13.6 to 14.6. See deoptimization-data.h and maglev-safepoint-table.h in its source. */
#include "runtime/v8/maglev.h"

#include "arch/instruction.h"
#include "base/cursor.h"
#include "base/search.h"
#include "runtime/v8/deopt_data.h"
#include "runtime/v8/translation.h"

enum {
    TRANSLATIONS_INDEX = 0,
    SAFEPOINT_HEADER_SIZE = 4 * sizeof(uint32_t),
    LARGEST_CODE = 1 << 20,
    MOST_POINTS = 1 << 15,
    /* One budget for all points, since each of them may lead to the same long translation. */
    MOST_OPERATIONS = 1 << 24,
};

/* The end of an instruction that either calls, or can deoptimise to the interpreter. */
struct point {
    uint64_t end;
    int64_t entry; /* its entry in the deoptimisation data, or negative */
};

struct reader {
    struct usp_v8 *v8;
    struct usp_v8_code *code;
    uint64_t data;
    uint64_t literals;
    uint8_t *translations;
    size_t operations_left;
    struct point *points;
    struct {
        int32_t key;
        const struct usp_v8_function *value;
    } * functions;
};

/* Adds a point for each call in the safepoint table, which follows the instructions. */
static void add_calls(struct reader *reader)
{
    const struct usp_remote *remote = reader->v8->reader.remote;
    uint64_t start = reader->code->addresses.end + SAFEPOINT_HEADER_SIZE;
    uint64_t header = usp_remote_word(remote, reader->code->addresses.end + sizeof(uint32_t));
    size_t count = USP_MIN((uint32_t)header, MOST_POINTS);
    uint32_t form = (uint32_t)(header >> 32);
    size_t registers_size = 1 + (form >> 1 & 7);
    size_t pc_size = form >> 4 & 7;
    size_t entry_size = form & 1 ? form >> 7 & 7 : 0;
    size_t exit_size = form & 1 ? pc_size : 0;
    size_t size = count * (pc_size + entry_size + exit_size + registers_size);
    struct usp_bytes table = usp_remote_copy(remote, (struct usp_range){start, start + size}, size);
    for (struct usp_cursor cursor = usp_cursor_over(table); usp_cursor_left(&cursor);) {
        struct point call;
        call.end = usp_read_unsigned(&cursor, pc_size);
        call.entry = (int64_t)usp_read_unsigned(&cursor, entry_size) - 1;
        arrput(reader->points, call);
        /* Once the code is deoptimised, the frame returns to this exit instead. */
        call.end = usp_read_unsigned(&cursor, exit_size) - 1;
        if (call.entry >= 0) {
            arrput(reader->points, ((struct point){call.end - 1, -1}));
            arrput(reader->points, call);
        }
        usp_skip(&cursor, registers_size);
    }
    free((void *)table.data);
}

/* Adds a point for each branch to an eager deoptimisation exit. */
static void add_checks(struct reader *reader)
{
    struct point *exits = NULL;
    int32_t count =
        USP_MIN(usp_v8_deopt_number(reader->v8, reader->data, USP_V8_EAGER_COUNT), MOST_POINTS);
    for (int32_t entry = 0; entry < count; entry++)
        arrput(exits, ((struct point){(uint32_t)usp_v8_deopt_entry(reader->v8, reader->data, entry,
                                                                   USP_V8_ENTRY_PC),
                                      entry}));
    USP_SORT_BY_START(exits);
    const struct usp_arch *arch = reader->v8->runtime->file->module->object->arch;
    struct usp_bytes bytes =
        usp_remote_copy(reader->v8->reader.remote, reader->code->addresses, LARGEST_CODE);
    struct usp_instruction instruction;
    for (size_t at = 0; exits && at < bytes.size; at += instruction.length) {
        arch->decode(usp_bytes_from(bytes, at), at, &instruction);
        const struct point *exit = instruction.target ? USP_FLOOR(exits, instruction.target) : NULL;
        if (exit && exit->end == instruction.target)
            arrput(reader->points, ((struct point){at + instruction.length, exit->entry}));
    }
    free((void *)bytes.data);
    arrfree(exits);
}

static const struct usp_v8_function *function_of(struct reader *reader, int32_t literal)
{
    if (hmgeti(reader->functions, literal) < 0) {
        const struct usp_v8_function *function =
            usp_v8_function_at(reader->v8, usp_v8_item(reader->v8, reader->literals, literal));
        hmput(reader->functions, literal, function);
    }
    return hmget(reader->functions, literal);
}

static struct usp_v8_position position_of(struct reader *reader, int64_t entry)
{
    struct usp_v8_code *code = reader->code;
    struct usp_v8_position position = {0, USP_V8_NO_POSITION, USP_V8_NO_POSITION};
    if (entry < 0)
        return position;
    struct usp_v8_virtual_frame *frames = usp_v8_translate(
        (struct usp_bytes){reader->translations, arrlenu(reader->translations)},
        (uint32_t)usp_v8_deopt_entry(reader->v8, reader->data, entry, USP_V8_ENTRY_TRANSLATION),
        &reader->operations_left);
    USP_EACH (frame, frames) {
        const struct usp_v8_function *function = function_of(reader, frame->literal);
        if (frame == frames && (!function || function->fingerprint != code->function->fingerprint))
            break;
        if (frame > frames) {
            arrput(code->inlinings, ((struct usp_v8_inlining){function, position}));
            position.inlining = (int32_t)arrlen(code->inlinings) - 1;
        }
        const struct usp_v8_position *source =
            function ? USP_FLOOR(function->positions, (uint64_t)USP_MAX(frame->bytecode_offset, 0))
                     : NULL;
        position.script_offset = source ? source->script_offset : USP_V8_NO_POSITION;
    }
    arrfree(frames);
    return position;
}

void usp_v8_read_maglev(struct usp_v8 *v8, uint64_t data, struct usp_v8_code *code)
{
    struct reader reader = {
        .v8 = v8,
        .code = code,
        .data = data,
        .operations_left = MOST_OPERATIONS,
        .literals = usp_v8_item(v8, data, v8->layout.literals_index),
        .translations =
            usp_v8_bytes(v8, usp_v8_item(v8, data, TRANSLATIONS_INDEX), v8->layout.array_data),
    };
    add_calls(&reader);
    add_checks(&reader);
    USP_SORT_BY_START(reader.points);
    /* An instruction counts as part of the next point's bytecode. */
    uint64_t start = 0;
    for (size_t i = 0; i < USP_MIN(arrlenu(reader.points), MOST_POINTS); i++) {
        struct usp_v8_position position = position_of(&reader, reader.points[i].entry);
        position.start = start;
        arrput(code->positions, position);
        start = reader.points[i].end;
    }
    arrput(code->positions,
           ((struct usp_v8_position){start, USP_V8_NO_POSITION, USP_V8_NO_POSITION}));
    arrfree(reader.translations);
    arrfree(reader.points);
    hmfree(reader.functions);
}
