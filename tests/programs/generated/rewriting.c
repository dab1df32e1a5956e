/*
 * Writes two functions into one buffer in turn, faster than a sample can be read. Their frames
 * differ by the size of middle()'s, and each caller calls through a pointer. So the one function's
 * frame, on the other's stack, leads to upper() and leaves out middle().
 */
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#define FRAME __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

enum {
    SIZE = 32
};

extern const char small[], large[];
__asm__(".section .rodata\n"
        ".macro function size\n"
        "  sub $\\size, %rsp; mov $50000, %eax; 1: dec %eax; jnz 1b; add $\\size, %rsp; ret\n"
        ".endm\n"
        "small: function 8\n"
        "large: function 24\n"
        ".fill 32; .text");

static void *code;

FRAME void middle(void)
{
    ((void (*)(void))code)();
    NO_TAIL_CALL();
}

static void (*volatile through_pointer)(void) = middle;

FRAME void upper(void)
{
    through_pointer();
    NO_TAIL_CALL();
}

int main(void)
{
    code = mmap(NULL, SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (int i = 0; clock() < CLOCKS_PER_SEC / 4; i++) {
        memcpy(code, i % 2 ? large : small, SIZE);
        upper();
    }
    return 0;
}
