/* The entry points of libFuzzer (https://llvm.org/docs/LibFuzzer.html). */
#include "fuzz.h"

enum {
    WIDEST_WINDOW = 48,
    FREE_MUTATION_ODDS = 8,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

static const struct fuzz_target *target(void)
{
    static const struct fuzz_target *chosen;
    return chosen = chosen ?: fuzz_chosen_target();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target()->run((struct usp_bytes){data, size});
    return 0;
}

/* Mostly changes one stretch in its place. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    if (!target()->keeps_offsets || !size || seed % FREE_MUTATION_ODDS == 0)
        return LLVMFuzzerMutate(data, size, room);
    size_t start = fuzz_mix(seed) % size;
    size_t width = USP_MIN(1 + fuzz_mix(~seed) % WIDEST_WINDOW, size - start);
    LLVMFuzzerMutate(data + start, width, width);
    return size;
}
