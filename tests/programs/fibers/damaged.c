/*
 * damaged PLACE [busy|spin] VALUE: overwrites a return address with one that could start a fiber,
 * and waits for input. With "busy" it works for a while first, and with "spin" until it is ended.
 * The function never returns and is called through a pointer, as a fiber's first is.
 *
 *   thread, fiber   the damage lies just below other frames
 *   far             a large frame lies between the damage and the other frames
 *   far-thread      the same in a second thread
 *   far-successor   the same in a thread that takes over the stack of one that has ended
 *   neighbour       the function really is a fiber's first, just below a second thread's stack
 *   handler         damages nothing. It waits in a real handler on an alternate stack, which has
 *                   the shape of one that starts a fiber.
 */
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noinline, noclone))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static char stack[1 << 18];
static const char *value;
static int is_busy, spins;

FRAME __attribute__((noreturn)) void park(void)
{
    char byte;
    if (spins && write(STDOUT_FILENO, "ready\n", 6) < 0)
        _exit(1);
    while (is_busy && clock() < (spins ? 60 * CLOCKS_PER_SEC : CLOCKS_PER_SEC / 5))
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

FRAME void *idle(void *unused)
{
    return unused;
}

FRAME void *start_neighbour(void *unused)
{
    /* perf's copy is to end with the stack, whatever is mapped above. */
    char *memory = mmap(NULL, 2 * sizeof stack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory, sizeof stack, PROT_READ | PROT_WRITE);
    ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = memory, .ss_size = sizeof stack};
    makecontext(&fiber, victim, 0);
    setcontext(&fiber);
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
    spins = is_busy && !strcmp(argv[2], "spin");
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
    } else if (!strcmp(argv[1], "neighbour")) {
        pthread_t thread;
        pthread_attr_t small;
        pthread_attr_init(&small);
        pthread_attr_setstacksize(&small, 1 << 20);
        pthread_create(&thread, &small, start_neighbour, NULL);
        pthread_join(thread, NULL);
    } else if (!strncmp(argv[1], "far-", 4)) {
        pthread_t thread;
        if (!strcmp(argv[1], "far-successor") && !pthread_create(&thread, NULL, idle, NULL))
            pthread_join(thread, NULL);
        pthread_create(&thread, NULL, far, NULL);
        pthread_join(thread, NULL);
    }
    first();
    return 0;
}
