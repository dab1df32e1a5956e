#include "tampering.h"

#include <string.h>

enum change_kind {
    NO_CHANGE,
    SET_BYTE,
    SET_HALF_WORD,
    SET_WORD,
    NUDGE_WORD,
    REPEAT_EARLIER_WORD, /* which makes cycles, and objects of the wrong type */
    POINT_TO_ITSELF,
    CUT_READ,
    KIND_COUNT
};

static struct fuzz_patch patch_for(const struct fuzz_tampering *tampering,
                                   const struct fuzz_change *change, uint64_t start, size_t size)
{
    enum change_kind kind = change->kind % KIND_COUNT;
    size_t width = kind == SET_BYTE ? 1 : kind == SET_HALF_WORD ? 4 : sizeof(uint64_t);
    struct fuzz_patch patch = {start + change->offset % size / width * width, .size = width};
    uint64_t old = 0;
    usp_core_read(tampering->core, patch.address, width, &old);
    memcpy(&patch.value, change->value, sizeof patch.value);
    if (kind == NUDGE_WORD)
        patch.value = old + (uint64_t)(int8_t)patch.value;
    else if (kind == REPEAT_EARLIER_WORD)
        patch.value =
            tampering->words[(tampering->read_count - patch.value) % FUZZ_REMEMBERED_WORDS];
    else if (kind == POINT_TO_ITSELF)
        patch.value = start - (uint8_t)patch.value;
    return patch;
}

size_t fuzz_tampered_read(void *context, uint64_t address, size_t size, void *out)
{
    struct fuzz_tampering *tampering = context;
    size = usp_core_read(tampering->core, address, size, out);
    for (size_t i = 0; size && i < tampering->change_count; i++) {
        const struct fuzz_change *change = &tampering->changes[i];
        if (change->read % tampering->usual_read_count != tampering->read_count)
            continue;
        if (change->kind % KIND_COUNT == CUT_READ)
            size = change->offset % size;
        else if (change->kind % KIND_COUNT != NO_CHANGE)
            tampering->patches[tampering->patch_count++] =
                patch_for(tampering, change, address, size);
    }
    for (size_t i = 0; i < tampering->patch_count; i++) {
        const struct fuzz_patch *patch = &tampering->patches[i];
        struct usp_range both =
            usp_range_within((struct usp_range){address, address + size},
                             (struct usp_range){patch->address, patch->address + patch->size});
        if (both.start < both.end)
            memcpy((uint8_t *)out + (both.start - address),
                   (const uint8_t *)&patch->value + (both.start - patch->address),
                   both.end - both.start);
    }
    memcpy(&tampering->words[tampering->read_count++ % FUZZ_REMEMBERED_WORDS], out,
           USP_MIN(size, sizeof(uint64_t)));
    return size;
}
