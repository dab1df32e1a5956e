/*
 * misleading KIND: generated code whose caller is easily missed. Of its callers, only run() keeps a
 * frame pointer. A whole stack is main, run, upper, middle, the code, and maybe a callback.
 *
 *   reused      one buffer holds functions with different frames in turn
 *   rewritten   waits in the callback, after the code that called it has been replaced
 *   jumping     the code leaves by a computed jump
 *
 * With a second argument, middle() gets to the code through a function that jumps to it.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FRAME __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

typedef void generated(void (*)(void));

enum {
    SIZE = 256
};

/* The two frames differ by the size of middle()'s, and far from the call. */
extern const char small[], large[], jumping[];
__asm__(".section .rodata\n"
        ".macro function size\n"
        "  sub $\\size, %rsp; .fill 80, 1, 0x90; call *%rdi\n"
        "  .fill 80, 1, 0x90; add $\\size, %rsp; ret\n"
        ".endm\n"
        "small: function 8\n"
        "large: function 24\n"
        "jumping: sub $24, %rsp; call *%rdi; lea 1f(%rip), %rdx; .fill 40, 1, 0x90; jmp *%rdx\n"
        "1: add $24, %rsp; ret\n"
        ".fill 256; .text");

static void *code;
static int waits, is_wrapped;

FRAME void called_back(void)
{
    char byte;
    if (!waits)
        return;
    memcpy(code, large, SIZE);
    _exit(write(STDOUT_FILENO, "ready\n", 6) < 0 || read(STDIN_FILENO, &byte, 1) < 0);
}

/* `verify` judges each instruction once, so the second function has a callback of its own. */
FRAME void called_later(void)
{
    NO_TAIL_CALL();
}

static void (*callback)(void) = called_back;

FRAME void wrapper(void)
{
    ((generated *)code)(callback);
}

FRAME void middle(void)
{
    if (is_wrapped)
        wrapper();
    else
        ((generated *)code)(callback);
    NO_TAIL_CALL();
}

FRAME void upper(void)
{
    middle();
    NO_TAIL_CALL();
}

FRAME void run(const char *function)
{
    __asm__ volatile("" : : "r"(__builtin_frame_address(0)));
    memcpy(code, function, SIZE);
    upper();
    callback = called_later;
    NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
    void (*volatile through_pointer)(const char *) = run;
    code = mmap(NULL, SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    waits = !strcmp(argv[1], "rewritten");
    is_wrapped = argc > 2;
    for (int i = 0; i < 2; i++)
        through_pointer(!strcmp(argv[1], "jumping") ? jumping : i % 2 ? large : small);
    return 0;
}
