/* Between its two breakpoints it runs each kind of instruction that bears on the stack. */
#include <alloca.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define APART __attribute__((noinline, noclone))

static volatile int sink;
static jmp_buf escape;

APART static int leaf(int number)
{
    return number * 3 + sink;
}

APART static int tail_caller(int number)
{
    sink++;
    return leaf(number + 1);
}

static int (*volatile pointer)(int) = leaf;

APART static int through_pointers(int number)
{
    return pointer(pointer(number));
}

/* NOLINTNEXTLINE(misc-no-recursion) */
APART static int recurse(int depth)
{
    int result = depth ? recurse(depth - 1) : tail_caller(depth);
    sink = result;
    return result;
}

APART static int growing_frame(int size)
{
    char *bytes = alloca(size);
    char *end = bytes;
    unsigned long count = 3;
    __asm__ volatile("rep stosb" : "+D"(end), "+c"(count) : "a"(1) : "memory");
    return leaf(bytes[0]) + 1;
}

APART static int aligned_frame(void)
{
    _Alignas(64) volatile int numbers[4] = {sink};
    return leaf(numbers[0]) + numbers[1];
}

APART static int twice(int number)
{
    return leaf(number) + leaf(sink) * 5;
}

APART static int choose(int number)
{
    switch (number) {
    case 0:
        return leaf(4) + 1;
    case 1:
        return twice(number) + 2;
    case 2:
        return aligned_frame() + 3;
    case 3:
        return growing_frame(number + 20) + 4;
    case 4:
        return through_pointers(number) + 5;
    default:
        return recurse(number) + 6;
    }
}

APART static void leap(void)
{
    _longjmp(escape, 1);
}

static int compare(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

APART static void use_library(int round)
{
    char text[64];
    char *words[] = {"pear", text, "fig"};
    snprintf(text, sizeof text, "%d %s", round + getppid() * 0, words[0]);
    qsort(words, 3, sizeof *words, compare);
    void *volatile memory = malloc(strlen(words[0]));
    free(memory);
}

int main(void)
{
    use_library(0);
    __asm__ volatile("int3");
    for (int i = 0; i < 6; i++)
        sink = choose(i);
    use_library(1);
    sink = atoi(getenv("NOTHING") ?: "7"); /* these two are bound lazily */
    if (!_setjmp(escape))
        leap();
    sink = choose(5);
    __asm__ volatile("int3");
    return sink;
}
