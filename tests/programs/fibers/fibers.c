/*
 * A scheduler and a fiber that do little but switch, in the manner of several libraries.
 *
 *   fibers KIND... ROUNDS     a count, seconds of CPU time such as 0.2, or "wait" for input
 *
 * By construction a stack is main, run, schedule, resume, or else first, task, step, yield.
 */
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

enum {
    STACK_SIZE = 128 << 10,
    PAGE = 4096
};

/* In switches.S. `next` is the SP that an earlier call has saved. */
void switch_stacks(void **saved, void *next);
/* Starts `function` with that return address. */
void start_on(void **saved, void *top, void (*function)(void), uintptr_t return_address);
void link_trampoline(void);

static enum {
    BY_UCONTEXT,
    BY_SETCONTEXT,
    BY_HAND,
    BY_LONGJMP
} manner;
static ucontext_t contexts[2];
static void *saved[2];
static sigjmp_buf buffers[2];
static int waits;
static volatile unsigned work;
static volatile int is_endless = 1;

/* A macro, since a function that calls setjmp cannot be inlined. */
#define TRANSFER(from)                                                                             \
    volatile int is_back = 0;                                                                      \
    if (manner == BY_UCONTEXT)                                                                     \
        swapcontext(&contexts[from], &contexts[!(from)]);                                          \
    else if (manner == BY_HAND)                                                                    \
        switch_stacks(&saved[from], saved[!(from)]);                                               \
    else if (manner == BY_SETCONTEXT && !getcontext(&contexts[from]) && !is_back++)                \
        setcontext(&contexts[!(from)]);                                                            \
    else if (manner == BY_LONGJMP && !sigsetjmp(buffers[from], 0))                                 \
        siglongjmp(buffers[!(from)], 1);                                                           \
    NO_TAIL_CALL()

FRAME void resume(void)
{
    TRANSFER(0);
}

FRAME void yield(void)
{
    TRANSFER(1);
}

FRAME void step(void)
{
    char byte;
    if (waits && write(STDOUT_FILENO, "ready\n", 6) > 0)
        _exit(read(STDIN_FILENO, &byte, 1) < 0);
    for (int i = manner == BY_LONGJMP ? 2000 : 4; i > 0; i--)
        work++;
    yield();
    NO_TAIL_CALL();
}

FRAME void task(void)
{
    while (is_endless)
        step();
}

FRAME void first(void)
{
    task();
    NO_TAIL_CALL();
}

FRAME __attribute__((noreturn)) void first_for_ever(void)
{
    for (;;)
        task();
}

FRAME __attribute__((aligned(64))) void crash(void)
{
    abort();
}

FRAME void first_in_handler(int number)
{
    (void)number;
    if (sigsetjmp(buffers[1], 0))
        first_for_ever();
}

static void start_by_signal(char *stack)
{
    sigset_t mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR2);
    sigprocmask(SIG_BLOCK, &mask, &mask);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK_SIZE}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = first_in_handler, .sa_flags = SA_ONSTACK},
              NULL);
    raise(SIGUSR2);
    sigsuspend(&mask);
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
}

FRAME void start(const char *kind)
{
    char *stack = mmap(NULL, STACK_SIZE + PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    char *top = stack + STACK_SIZE - 64;
    mprotect(stack, STACK_SIZE, PROT_READ | PROT_WRITE);
    manner = BY_HAND;
    if (!strcmp(kind, "swapcontext") || !strcmp(kind, "setcontext")) {
        manner = !strcmp(kind, "swapcontext") ? BY_UCONTEXT : BY_SETCONTEXT;
        getcontext(&contexts[1]);
        contexts[1].uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
        makecontext(&contexts[1], first, 0);
    } else if (!strcmp(kind, "signal")) { /* QEMU */
        manner = BY_LONGJMP;
        start_by_signal(stack);
    } else if (!strcmp(kind, "zero")) { /* Ruby */
        start_on(&saved[0], top, first_for_ever, 0);
    } else if (!strcmp(kind, "crash")) { /* libco and libaco */
        start_on(&saved[0], top, first, (uintptr_t)crash);
    } else if (!strcmp(kind, "itself")) { /* Tencent's libco, and Ruby on aarch64 */
        start_on(&saved[0], top, first, (uintptr_t)first);
    } else if (!strcmp(kind, "sentinel")) { /* minicoro */
        start_on(&saved[0], top, first, (uintptr_t)UINT64_C(0xdeaddeaddeaddead));
    } else if (!strcmp(kind, "link")) { /* libucontext */
        start_on(&saved[0], top, first, (uintptr_t)link_trampoline);
    } else {
        abort();
    }
}

FRAME void schedule(long rounds)
{
    while (rounds--)
        resume();
}

FRAME void run(const char *rounds)
{
    clock_t end = clock() + (clock_t)(atof(rounds) * CLOCKS_PER_SEC);
    if (!strchr(rounds, '.'))
        schedule(atol(rounds));
    else
        while (clock() < end)
            schedule(2000);
    NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
    waits = !strcmp(argv[argc - 1], "wait");
    for (int i = 1; i < argc - 1; i++) {
        start(argv[i]);
        run(waits ? "1" : argv[argc - 1]);
    }
    return 0;
}
