/* tests/test_annotate.py finds lines by their marks. */
#include <stdlib.h>

static volatile unsigned long sink;

__attribute__((noinline)) static void namesake(unsigned long rounds)
{
    for (unsigned long i = 0; i < rounds; i++)
        sink += i * 3; /* @namesake */
}

static inline __attribute__((always_inline)) unsigned long mix(unsigned long value)
{
    sink = value;                     /* @mix */
    return sink * 0x12345677 % 65521; /* @product */
}

__attribute__((noinline, cold)) void complain(unsigned long value)
{
    sink = value;
}

__attribute__((noinline)) double work(unsigned long rounds, void (*callback)(unsigned long))
{
    double sum = 0;
    for (unsigned long i = 0; i < rounds; i++) { /* @loop */
        sum += 0.1234567 * (double)mix(i);       /* @inlined */
        if (sum < 0) {
            complain(i); /* @cold */
            abort();
        }
    }
    callback(rounds); /* @callback */
    namesake(rounds); /* @call */
    return sum;
}

int main(int argc, char **argv)
{
    return work(argc > 1 ? strtoul(argv[1], NULL, 10) : 1, namesake) < 0;
}
