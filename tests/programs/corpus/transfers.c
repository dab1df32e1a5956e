/* Every way to leave or enter a frame but a call and a return. Each argument names one. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
/* Verify looks at an instruction once, so each place that matters gets code of its own. */
#define WITNESS(name)                                                                              \
    FRAME void name(void)                                                                          \
    {                                                                                              \
        volatile char mark[] = #name;                                                              \
        witnessed += mark[0] != 0;                                                                 \
    }

static volatile int witnessed;
static sigjmp_buf recovery;
static int ends[2];

WITNESS(in_nested_handler)
WITNESS(after_signals)
WITNESS(on_alternate_stack)
WITNESS(after_null_call)
WITNESS(in_null_handler)
WITNESS(in_interrupted_call)
WITNESS(after_longjmp)
WITNESS(in_context)
WITNESS(in_resumed_context)
WITNESS(after_context)
WITNESS(in_vfork_child)
WITNESS(in_fork_child)
WITNESS(in_thread)

static void handle(int number, void (*handler)(int), int flags)
{
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

static void on_signal(int number)
{
    if (number == SIGUSR1)
        raise(SIGTRAP);
    else if (number == SIGTRAP)
        in_nested_handler();
    else if (number == SIGUSR2)
        on_alternate_stack();
    else if (write(ends[1], "", 1) == 1)
        in_interrupted_call();
    NO_TAIL_CALL();
}

static void nested(void)
{
    handle(SIGUSR1, on_signal, 0);
    handle(SIGTRAP, on_signal, 0);
    raise(SIGUSR1);
    after_signals();
}

static void alternate(void)
{
    static char stack[65536];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    handle(SIGUSR2, on_signal, SA_ONSTACK);
    raise(SIGUSR2);
}

static void restart(void)
{
    char byte;
    if (pipe(ends) != 0)
        abort();
    handle(SIGALRM, on_signal, SA_RESTART);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 200000}, NULL);
    if (read(ends[0], &byte, 1) != 1)
        abort();
}

static void on_fault(int number)
{
    in_null_handler();
    siglongjmp(recovery, number);
}

static void null(void)
{
    void (*volatile nothing)(void) = NULL;
    handle(SIGSEGV, on_fault, 0);
    if (!sigsetjmp(recovery, 1))
        nothing();
    after_null_call();
}

FRAME static void descend(int depth)
{
    if (depth == 0)
        siglongjmp(recovery, 1);
    if (depth > 0)
        descend(depth - 1);
    NO_TAIL_CALL();
}

static void jump(void)
{
    if (!sigsetjmp(recovery, 0))
        descend(3);
    after_longjmp();
}

static ucontext_t scheduler, coroutine;

static void run_coroutine(void)
{
    in_context();
    swapcontext(&coroutine, &scheduler);
    in_resumed_context();
    NO_TAIL_CALL();
}

static void context(void)
{
    char stack[16384];
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    coroutine.uc_link = &scheduler;
    makecontext(&coroutine, run_coroutine, 0);
    swapcontext(&scheduler, &coroutine);
    swapcontext(&scheduler, &coroutine);
    after_context();
}

static void children(void)
{
    if (vfork() == 0) {
        in_vfork_child(); /* NOLINT(bugprone-*): it touches nothing of the parent's that matters */
        _exit(0);
    }
    if (fork() == 0) {
        in_fork_child();
        _exit(0);
    }
    while (wait(NULL) > 0)
        continue;
}

static void *run_thread(void *result)
{
    in_thread();
    return result;
}

static void thread(void)
{
    pthread_t id;
    pthread_create(&id, NULL, run_thread, NULL);
    pthread_join(id, NULL);
}

static void load(void)
{
    void *library = dlopen("libm.so.6", RTLD_LAZY);
    double (*cosine)(double) = (double (*)(double))dlsym(library, "cos");
    witnessed += cosine(1) > 0;
    dlclose(library);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"nested", nested},     {"alternate", alternate}, {"restart", restart},
                 {"null", null},         {"jump", jump},           {"context", context},
                 {"children", children}, {"thread", thread},       {"load", load}};
    for (int word = 1; word < argc; word++)
        for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
            if (!strcmp(argv[word], cases[i].name))
                cases[i].run();
    return witnessed < argc - 1;
}
