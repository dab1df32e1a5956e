/* See AssembleCode in V8's src/compiler/backend/code-generator.cc. */
#include "runtime/v8/turbofan.h"

#include "arch/instruction.h"
#include "base/cursor.h"
#include "base/search.h"
#include "runtime/v8/deopt_data.h"

enum {
    MOST_EXIT_BYTES = 128 << 10
};

/* Returns an stb_ds array of the offsets at which exits start. Each exit ends with its only call.
 */
static uint64_t *find_exits(const struct usp_v8 *v8, const struct usp_v8_code *code, uint64_t first,
                            int64_t count)
{
    const struct usp_arch *arch = v8->runtime->file->module->object->arch;
    struct usp_range addresses = {code->addresses.start + first, code->addresses.end};
    struct usp_bytes bytes = usp_remote_copy(v8->reader.remote, addresses, MOST_EXIT_BYTES);
    uint64_t *exits = NULL;
    uint64_t start = first;
    struct usp_instruction instruction;
    for (size_t at = 0; at < bytes.size && arrlen(exits) < count; at += instruction.length) {
        arch->decode(usp_bytes_from(bytes, at), at, &instruction);
        if (instruction.flow == USP_FLOW_CALL) {
            arrput(exits, start);
            start = first + at + instruction.length;
        }
    }
    free((void *)bytes.data);
    return exits;
}

static void append(struct usp_v8_code *code, struct usp_v8_position position, uint64_t start)
{
    while (arrlenu(code->positions) && arrlast(code->positions).start >= start)
        (void)arrpop(code->positions);
    position.start = start;
    arrput(code->positions, position);
}

void usp_v8_add_turbofan_exits(const struct usp_v8 *v8, uint64_t data, struct usp_v8_code *code)
{
    const struct usp_v8_position none = {0, USP_V8_NO_POSITION, USP_V8_NO_POSITION};
    uint64_t first = (uint32_t)usp_v8_deopt_number(v8, data, USP_V8_EXITS_START);
    int64_t eager_count = (uint32_t)usp_v8_deopt_number(v8, data, USP_V8_EAGER_COUNT);
    int64_t count = eager_count + usp_v8_deopt_number(v8, data, USP_V8_LAZY_COUNT);
    if (!first || first >= code->addresses.end - code->addresses.start)
        return;
    uint64_t *exits = find_exits(v8, code, first, count);
    append(code, none, first);
    /* A return address is looked up by the byte before it, so that byte gets the call's position.
     */
    for (int64_t entry = eager_count; entry < arrlen(exits); entry++) {
        uint64_t call_end = (uint32_t)usp_v8_deopt_entry(v8, data, entry, USP_V8_ENTRY_PC);
        const struct usp_v8_position *call =
            call_end - 1 < first ? USP_FLOOR(code->positions, call_end - 1) : NULL;
        append(code, call ? *call : none, exits[entry] - 1);
        append(code, none, exits[entry]);
    }
    arrfree(exits);
}
