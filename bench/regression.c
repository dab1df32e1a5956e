/*
 * A fixed amount of work in three functions, which take a half, three tenths and a fifth of it.
 * usage: regression ROUNDS STEPS PARSE_PERCENT EMIT_PERCENT
 */
#include <stdint.h>
#include <stdlib.h>

static volatile uint64_t sink;

static inline __attribute__((always_inline)) void work(long steps, uint64_t seed)
{
    for (long i = 0; i < steps; i++)
        seed = (seed ^ seed >> 7) * 0x9e3779b97f4a7c15 + 1;
    sink = seed;
}

static __attribute__((noinline)) void parse(long steps)
{
    work(steps, 1);
}

static __attribute__((noinline)) void check(long steps)
{
    work(steps, 2);
}

static __attribute__((noinline)) void emit(long steps)
{
    work(steps, 3);
}

int main(int argc, char **argv)
{
    if (argc != 5)
        return 2;
    long rounds = strtol(argv[1], NULL, 10);
    long steps = strtol(argv[2], NULL, 10) / rounds;
    for (long round = 0; round < rounds; round++) {
        parse(steps * strtol(argv[3], NULL, 10) / 200);
        check(steps * 3 / 10);
        emit(steps * strtol(argv[4], NULL, 10) / 500);
    }
    return 0;
}
