/*
 * usage: FUZZ_TARGET=NAME replay COUNT FILE...
 * Runs each file, and then COUNT seeded mutants of it. It needs no libFuzzer.
 */
#include "fuzz.h"

#include "input/input.h"

#include <err.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_CHANGES = 6,
    MOST_SECONDS = 60
};

static void mutate(uint8_t *bytes, size_t size, uint64_t seed)
{
    static const uint8_t edges[] = {0, 1, 0x7f, 0x80, 0xff};
    for (uint64_t count = 1 + seed % MOST_CHANGES; size && count--;) {
        seed = fuzz_mix(seed);
        uint64_t choice = fuzz_mix(~seed);
        size_t start = seed % size;
        size_t width = USP_MIN(USP_BIT(choice % 4), size - start);
        if (choice & USP_BIT(8))
            memset(bytes + start, edges[(choice >> 16) % USP_COUNT(edges)], width);
        else
            bytes[start] = (uint8_t)(choice >> 16);
    }
}

int main(int argc, char **argv)
{
    const struct fuzz_target *target = fuzz_chosen_target();
    uint64_t mutant_count = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    uint64_t run_count = 0;
    for (int i = 2; i < argc; i++) {
        struct usp_input input;
        struct usp_error error;
        if (!usp_input_open(&input, argv[i], &error))
            errx(2, "%s: %s", argv[i], error.message);
        size_t size = input.bytes.size;
        for (uint64_t number = 0; number <= mutant_count; number++, run_count++) {
            USP_AUTO_FREE uint8_t *copy = memcpy(usp_realloc(NULL, size), input.bytes.data, size);
            if (number)
                mutate(copy, size, number);
            fprintf(stderr, "%s, mutant %lu\n", argv[i], (unsigned long)number);
            alarm(MOST_SECONDS);
            target->run((struct usp_bytes){copy, size});
        }
        usp_input_close(&input);
    }
    printf("%lu\n", (unsigned long)run_count);
    return 0;
}
