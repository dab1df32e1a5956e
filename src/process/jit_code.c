#include "process/jit_code.h"

#include "base/alloc.h"
#include "base/clock.h"

/*
 * Samples that wait for their names share a module, and an address that is reused within its span
 * gets no name. Short spans would multiply the stacks of a long recording, so they grow.
 */
enum {
    SHORTEST_SPAN_MS = 10,
    LONGEST_SPAN_MS = 1000,
    SPANS_IN_WAIT = 64,
};

void usp_jit_code_deinit(struct usp_jit_code *code)
{
    usp_jit_dumps_release(code->dumps);
    hmfree(code->numbers);
    *code = (struct usp_jit_code){0};
}

static uint32_t *place_awaited(struct usp_jit_code *code, struct usp_range span)
{
    code->awaits_since_ns = USP_MIN(code->awaits_since_ns ?: span.start, span.start);
    if (span.start < code->awaited.start || span.end > code->awaited.end) {
        uint64_t length_ns = (span.start - code->awaits_since_ns) / SPANS_IN_WAIT;
        length_ns = USP_MAX(length_ns, SHORTEST_SPAN_MS * USP_NS_PER_MS);
        length_ns = USP_MIN(length_ns, LONGEST_SPAN_MS * USP_NS_PER_MS);
        code->awaited = (struct usp_range){span.start, span.end + length_ns};
        code->awaited_number = 0;
    }
    return &code->awaited_number;
}

uint32_t *usp_jit_code_place(struct usp_jit_code *code, uint64_t address, struct usp_range span,
                             struct usp_jit_source *source)
{
    struct usp_jit_match match = usp_jit_dumps_find(code->dumps, address, span);
    *source = (struct usp_jit_source){code->dumps, match, {0}};
    if (!match.function && match.may_change) {
        uint32_t *number = place_awaited(code, span);
        source->awaited = code->awaited;
        return number;
    }
    if (!match.answer)
        return NULL;
    struct usp_jit_function_key key = {match.file, match.function, match.answer};
    if (hmgeti(code->numbers, key) < 0)
        hmput(code->numbers, key, 0);
    return &hmgetp(code->numbers, key)->value;
}
