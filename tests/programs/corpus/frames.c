/* Frames of every shape that a compiler makes, a tour of the C library, and some image codecs. */
#define _GNU_SOURCE
#include <alloca.h>
#include <fnmatch.h>
#include <math.h>
#include <regex.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define NOINLINE __attribute__((noinline))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

int convert_images(void);

static volatile int one = 1;

NOINLINE static long leaf(long x)
{
    return x * 3 + one;
}

NOINLINE static long recurse(long depth)
{
    return depth < 2 ? leaf(depth) : recurse(depth - 1) ^ (recurse(depth - 2) + leaf(depth));
}

NOINLINE static long on_the_stack(long a, long b, long c, long d, long e, long f, long g, long h)
{
    return leaf(a + b) + leaf(c + d) * leaf(e + f) - leaf(g + h);
}

NOINLINE static long with_alloca(size_t size)
{
    char *bytes = alloca(size);
    memset(bytes, 1, size);
    KEEP(bytes);
    return on_the_stack(bytes[0], one, one, one, one, one, one, leaf(bytes[size - 1]));
}

NOINLINE static long with_arrays(int count)
{
    long sum = 0;
    for (int size = 1; size <= count; size++) {
        long numbers[size];
        numbers[size - 1] = leaf(size);
        KEEP(numbers);
        sum += numbers[size - 1];
    }
    return sum;
}

NOINLINE static long realigned(void)
{
    _Alignas(128) long line[16] = {one};
    KEEP(line);
    return leaf(line[0]) + with_arrays(2);
}

NOINLINE static long realigned_with_alloca(size_t size, long a, long b, long c, long d, long e,
                                           long f)
{
    _Alignas(64) long line[8] = {a, b, c, d, e, f};
    KEEP(line);
    KEEP(alloca(size));
    return realigned() + line[5] + f;
}

NOINLINE static long large(void)
{
    char buffer[40000];
    buffer[one] = 1;
    KEEP(buffer);
    return with_alloca((size_t)buffer[1] + 99) + buffer[1];
}

NOINLINE static double variadic(int count, ...)
{
    va_list list;
    va_start(list, count);
    double sum = 0;
    while (count--)
        sum += sqrt(va_arg(list, double));
    va_end(list);
    return sum;
}

/* The early return needs no frame. */
NOINLINE static long shrink_wrapped(const long *x)
{
    if (!x)
        return 0;
    long first = leaf(*x);
    return first + leaf(first) + *x;
}

NOINLINE static long tail_call(long (*next)(long), long x)
{
    return x & 1 ? next(leaf(x)) : recurse(x);
}

NOINLINE static long choose(int which, long x)
{
    switch (which) {
    case 0:
        return leaf(x) + x;
    case 1:
        return recurse(3) * x;
    case 2:
        return shrink_wrapped(NULL) + shrink_wrapped(&x);
    case 3:
        return tail_call(leaf, x) - tail_call(leaf, x + 1);
    case 4:
        return (long)variadic(2, 4.0, (double)x);
    case 5:
        return large();
    default:
        return realigned_with_alloca((size_t)x, 1, 2, 3, 4, 5, one);
    }
}

NOINLINE static long interpret(const char *program)
{
    static const void *const labels[] = {&&add, &&call, &&end};
    long value = 0;
    goto *labels[*program++ - 'a'];
add:
    value += one;
    goto *labels[*program++ - 'a'];
call:
    value = leaf(value);
    goto *labels[*program++ - 'a'];
end:
    return value;
}

static jmp_buf way_out;

NOINLINE __attribute__((cold, noreturn)) static void give_up(long code)
{
    longjmp(way_out, (int)leaf(code));
}

NOINLINE static long may_fail(long x)
{
    long value = leaf(x);
    if (value > 10)
        give_up(value + leaf(x));
    return value + may_fail(x + one);
}

static int compare(const void *a, const void *b)
{
    int order = strcmp(*(char *const *)a, *(char *const *)b);
    return order * (int)leaf(0);
}

NOINLINE static int tour_library(void)
{
    char text[200];
    const char *words[] = {"pear", "fig", "quince", "apple", "date"};
    qsort(words, 5, sizeof *words, compare);
    snprintf(text, sizeof text, "%s %8.3e %#x %La", words[0], exp(one), 77, (long double)one / 3);
    regex_t pattern;
    regmatch_t parts[3];
    int result = regcomp(&pattern, "([a-p]+) +([0-9.]+)e", REG_EXTENDED);
    result |= regexec(&pattern, text, 3, parts, 0);
    regfree(&pattern);
    result |= strtod(text + parts[2].rm_so, NULL) < 2 || fnmatch("a*[0-9]*", text, 0);
    time_t day = 86400L * one;
    result |= !strftime(text, sizeof text, "%A %c", gmtime(&day));
    struct timespec now;
    return result | clock_gettime(CLOCK_MONOTONIC, &now);
}

static void at_end(void)
{
    leaf(0);
}

int main(int argc, char **argv)
{
    (void)argv;
    atexit(at_end);
    volatile long sum = interpret("ababc");
    for (int which = 0; which < 7; which++)
        sum += choose(which, 8 + one);
    if (!setjmp(way_out))
        may_fail(one);
    return argc > 1 ? tour_library() | convert_images() : 0;
}
