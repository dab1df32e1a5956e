/*
 * damaged PLACE [busy] VALUE: overwrites a return address with one that could start a fiber, and
 * waits for input. The function never returns and is called through a pointer, as a fiber's first
 * is.
 *
 * PLACE is "thread" or "fiber". With "far" a large frame lies between the damage and the other
 * frames, and so it does with "far-thread", in a second thread. "handler" damages nothing: it waits
 * in a real handler on an alternate stack, which has the shape of one that starts a fiber.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static char stack[1 << 18];
static const char *value;
static int is_busy;

FRAME __attribute__((noreturn)) void park(void)
{
    char byte;
    while (is_busy && clock() < CLOCKS_PER_SEC / 5)
        for (volatile int i = 0; i < 1000000; i++)
            continue;
    _exit(write(STDOUT_FILENO, "ready\n", 6) < 0 || read(STDIN_FILENO, &byte, 1) < 0);
}

FRAME __attribute__((aligned(64))) void crash(void)
{
    abort();
}

FRAME __attribute__((aligned(64))) void victim(void)
{
    void (*volatile * record)(void) = __builtin_frame_address(0);
    record[1] = !strcmp(value, "zero") ? NULL : !strcmp(value, "crash") ? crash : victim;
    park();
}

FRAME void inner(void)
{
    void (*volatile through_pointer)(void) = victim;
    through_pointer();
    NO_TAIL_CALL();
}

FRAME void outer(void)
{
    inner();
    NO_TAIL_CALL();
}

FRAME void first(void)
{
    outer();
    NO_TAIL_CALL();
}

FRAME void *far(void *unused)
{
    void (*volatile through_pointer)(void) = victim;
    char gap[100000];
    explicit_bzero(gap, sizeof gap);
    through_pointer();
    NO_TAIL_CALL();
    return unused;
}

FRAME void handler(int number)
{
    (void)number;
    if (getpid())
        park();
}

int main(int argc, char **argv)
{
    static ucontext_t fiber;
    value = argv[argc - 1];
    is_busy = argc > 3;
    if (!strcmp(argv[1], "handler")) {
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK},
                  NULL);
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 20000}, NULL);
        pause();
    } else if (!strcmp(argv[1], "fiber")) {
        getcontext(&fiber);
        fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
        makecontext(&fiber, first, 0);
        setcontext(&fiber);
    } else if (!strcmp(argv[1], "far")) {
        far(NULL);
    } else if (!strcmp(argv[1], "far-thread")) {
        pthread_t thread;
        pthread_create(&thread, NULL, far, NULL);
        pthread_join(thread, NULL);
    }
    first();
    return 0;
}
