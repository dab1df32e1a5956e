/*
 * Prologues and epilogues that lie far from any call or return, or have none within reach at all.
 * EXIDX, and CFI from clang 14, are right only in a function's body.
 */
#include <unistd.h>

#define FRAME __attribute__((noinline))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")
#define FIVE(text) text text text text text
#define FAR() __asm__ volatile(FIVE(FIVE(FIVE("nop\n nop\n nop\n"))))

static volatile int zero;

FRAME int far_leaf(int number)
{
    return number + zero;
}

static int (*volatile pointer)(int) = far_leaf;

FRAME int far_from_calls(int number)
{
    char locals[40];
    KEEP(locals);
    FAR();
    number = far_leaf(number);
    FAR();
    return number + 1;
}

FRAME int far_from_prologue(int number)
{
    if (number) {
        KEEP(far_leaf(number));
        return far_leaf(number) + 1;
    }
    FAR();
    return 2;
}

FRAME int far_from_tail_call(int number)
{
    KEEP(far_from_prologue(number));
    return far_from_prologue(0) ? far_from_calls(number) : 0;
}

FRAME int far_jumps_through_pointer(int number)
{
    KEEP(far_leaf(number));
    return pointer(number);
}

FRAME int far_jumps_to_library(int number)
{
    KEEP(far_leaf(number));
    return getpid();
}

FRAME int far_switches(int number)
{
    char locals[40];
    KEEP(locals);
    switch (number) {
    case 0:
        return far_leaf(1) + 3;
    case 1:
        return far_leaf(2) * 5;
    case 2:
        return far_leaf(3) ^ 7;
    case 3:
        return far_leaf(4) - 9;
    case 4:
        return far_leaf(5) | 11;
    default:
        __builtin_unreachable();
    }
}

FRAME int far_in_large_frame(int number)
{
    char locals[20000];
    KEEP(locals);
    FAR();
    return far_leaf(number) + 1;
}

FRAME int far_caller(void)
{
    int sum = far_from_tail_call(zero + 1) + far_jumps_through_pointer(zero);
    for (int i = 0; i < 5; i++)
        sum += far_switches(i + zero);
    return sum + far_jumps_to_library(zero) + far_in_large_frame(zero);
}

int main(void)
{
    KEEP(far_caller());
    return 0;
}
