#include "engine/ebpf/sampled_code.h"

#include "os/live.h"

#include <string.h>

static bool is_current(const struct usp_sampled_code *code)
{
    uint8_t now[2 * USP_BPF_PIECE_SIZE];
    size_t size = USP_MIN(arrlenu(code->copy->bytes), sizeof now);
    return !code->thread->exit_number &&
           usp_live_read(code->thread->id.tid, code->copy->address, size, now) == size &&
           !memcmp(now, code->copy->bytes, size);
}

size_t usp_sampled_code_read(void *context, uint64_t address, size_t size, void *out)
{
    struct usp_sampled_code *code = context;
    uint64_t offset = address - code->copy->address;
    size_t length = arrlenu(code->copy->bytes);
    size_t copied = offset < length ? USP_MIN(size, length - offset) : 0;
    if (copied)
        memcpy(out, code->copy->bytes + offset, copied);
    if (copied == size)
        return size;
    if (!code->was_compared)
        code->is_current = is_current(code);
    code->was_compared = true;
    return copied + (code->is_current ? usp_live_read(code->thread->id.tid, address + copied,
                                                      size - copied, (uint8_t *)out + copied)
                                      : 0);
}
