/*
 * usage: interrupts
 * Spins for two seconds, and prints the median of the microseconds for which it stood still.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum {
    MOST_GAPS = 1 << 16,
    LEAST_GAP_NS = 1000,
    DURATION_NS = 2000000000,
};

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int by_length(const void *a, const void *b)
{
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

int main(void)
{
    static long gaps[MOST_GAPS];
    size_t count = 0;
    for (long before = now_ns(), end = before + DURATION_NS; before < end && count < MOST_GAPS;) {
        long after = now_ns();
        if (after - before >= LEAST_GAP_NS)
            gaps[count++] = after - before;
        before = after;
    }
    qsort(gaps, count, sizeof *gaps, by_length);
    long median_ns = gaps[count / 2];
    printf("%.2f\n", (double)median_ns / 1e3);
    return 0;
}
