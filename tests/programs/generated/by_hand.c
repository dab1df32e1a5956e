/*
 * A JIT with no frame pointer, whose frames are full of return addresses that earlier calls have
 * left. Its callers do keep a frame pointer.
 *
 *   by_hand KIND SECONDS      or 0 for one round, or "wait" to wait in the callback for input
 *
 * The code of "returning" is long, and ends in a return. That of "jumping" gets there through a
 * pointer, so nothing proves the size of its frame. A whole stack is main, run, enter, the
 * generated code, and maybe called_back.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

extern const char code_start[], jumping[], code_end[];
__asm__(".section .rodata\n"
        "code_start: push %rbx; sub $240, %rsp; mov %rdi, %rbx\n"
        "  .rept 700; imul %esi, %eax; test %esi, %esi; js 1f; .endr\n"
        "  call *%rbx\n"
        "1: .rept 300; imul %esi, %eax; .endr\n"
        "  add $240, %rsp; pop %rbx; ret\n"
        /* SP is aligned as at a function's entry, and a stale return address is on top. */
        "jumping: sub $32, %rsp; lea 2f(%rip), %rdx\n"
        "  .rept 40; imul %esi, %eax; test %esi, %esi; js 3f; .endr\n"
        "3: jmp *%rdx\n"
        "2: add $32, %rsp; ret\n"
        "code_end: .text");

static int waits;
static volatile int sink;
static void (*volatile deeper)(int);

/* Its frames are 16 bytes each, so every other word that it leaves is a return address. */
FRAME void litter(int depth)
{
    if (depth)
        deeper(depth - 1);
    NO_TAIL_CALL();
}

FRAME void called_back(void)
{
    char byte;
    if (waits && write(STDOUT_FILENO, "ready\n", 6) > 0)
        exit(read(STDIN_FILENO, &byte, 1) < 0);
    for (int i = 0; i < 200; i++)
        sink = i;
}

FRAME void enter(const char *code, int depth)
{
    litter(depth);
    ((void (*)(void (*)(void), int))code)(called_back, 1);
    NO_TAIL_CALL();
}

FRAME void run(const char *code, double seconds)
{
    void (*volatile through_pointer)(const char *, int) = enter;
    clock_t end = clock() + (clock_t)(seconds * CLOCKS_PER_SEC);
    do
        for (int i = seconds > 0 ? 1000 : 1; i > 0; i--)
            through_pointer(code, 20);
    while (seconds > 0 && clock() < end);
}

int main(int argc, char **argv)
{
    size_t size = (size_t)(code_end - code_start);
    char *code =
        mmap(NULL, size, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, code_start, size);
    deeper = litter;
    waits = !strcmp(argv[argc - 1], "wait");
    run(code + (strcmp(argv[1], "jumping") ? 0 : jumping - code_start), atof(argv[argc - 1]));
    return 0;
}
