/* Spins, or waits, on stacks that a copy of 64 KB from SP would not cover. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

#ifndef SPARSE_SIZE
#define SPARSE_SIZE 300000
#endif

static double seconds = 0.15;

static double now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

FRAME void spin(void)
{
    for (int i = 0; i < 200000; i++)
        KEEP(&i);
}

FRAME void work(void)
{
    for (double end = now(CLOCK_THREAD_CPUTIME_ID) + seconds; now(CLOCK_THREAD_CPUTIME_ID) < end;)
        spin();
}

/* Each frame fills more than 200 bytes. */
FRAME void recurse(long depth)
{
    char padding[200];
    KEEP(memset(padding, 1, sizeof padding));
    depth > 1 ? recurse(depth - 1) : work();
}

FRAME void *in_thread(void *depth)
{
    recurse((long)depth);
    return NULL;
}

/* Most of its pages are never touched, and so are not there to be read. */
FRAME void sparse(void)
{
    char padding[SPARSE_SIZE];
    KEEP(padding);
    work();
}

FRAME void in_handler(int signal_number)
{
    signal_number == SIGUSR2 ? raise(SIGUSR1) : (work(), 0);
}

FRAME void on_signal_stack(void)
{
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
    struct sigaction action = {.sa_handler = in_handler, .sa_flags = SA_ONSTACK};
    sigaction(SIGUSR1, &action, NULL);
    sigaction(SIGUSR2, &action, NULL);
    raise(SIGUSR2);
}

FRAME void in_context(void)
{
    work();
}

FRAME void with_context(void)
{
    static ucontext_t outer;
    static ucontext_t inner;
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16};
    inner.uc_link = &outer;
    makecontext(&inner, in_context, 0);
    swapcontext(&outer, &inner);
}

FRAME void with_first(void (*plugin)(void (*)(void)))
{
    plugin(work);
}

FRAME void with_second(void (*plugin)(void (*)(void)))
{
    plugin(work);
}

/* The two take the same address in turn. */
FRAME void swap_plugins(char **paths, int rounds)
{
    for (int i = 0; i < rounds; i++) {
        void *plugin = dlopen(paths[i % 2], RTLD_NOW);
        (i % 2 ? with_second : with_first)((void (*)(void (*)(void)))dlsym(plugin, "in_plugin"));
        dlclose(plugin);
    }
}

/* Each returns how long it took. */
FRAME double wait_often(void)
{
    double start = now(CLOCK_MONOTONIC);
    for (int i = 0; i < 50; i++)
        usleep(4000);
    return now(CLOCK_MONOTONIC) - start;
}

FRAME double wait_once(void)
{
    double start = now(CLOCK_MONOTONIC);
    usleep(1200000);
    return now(CLOCK_MONOTONIC) - start;
}

static int pipes[2][2];

FRAME void *bounce(void *side)
{
    char ball = 0;
    for (int i = 0; i < 200000; i++)
        if (write(pipes[(long)side][1], &ball, 1) != 1 || read(pipes[!side][0], &ball, 1) != 1)
            abort();
    return NULL;
}

/* Returns how many times the process has waited. */
FRAME long ping_pong(void)
{
    pthread_t thread;
    struct rusage usage;
    if (pipe(pipes[0]) || pipe(pipes[1]) || pthread_create(&thread, NULL, bounce, (void *)1))
        abort();
    bounce(NULL);
    pthread_join(thread, NULL);
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_nvcsw;
}

int main(int argc, char **argv)
{
    if (getenv("SECONDS_TO_SPIN"))
        seconds = atof(getenv("SECONDS_TO_SPIN"));
    for (int i = 1; i < argc; i++) {
        pthread_t thread;
        if (!strcmp(argv[i], "recurse")) {
            recurse(atol(argv[++i]));
        } else if (!strcmp(argv[i], "thread")) {
            pthread_create(&thread, NULL, in_thread, (void *)atol(argv[++i]));
            pthread_join(thread, NULL);
        } else if (!strcmp(argv[i], "sparse")) {
            sparse();
        } else if (!strcmp(argv[i], "signal-stack")) {
            on_signal_stack();
        } else if (!strcmp(argv[i], "context")) {
            with_context();
        } else if (!strcmp(argv[i], "swap")) {
            swap_plugins(argv + i + 2, atoi(argv[i + 1]));
            i += 3;
        } else if (!strcmp(argv[i], "pause")) {
            pause();
        } else if (!strcmp(argv[i], "ping-pong")) {
            printf("%ld\n", ping_pong());
        } else if (!strcmp(argv[i], "wait")) {
            printf("%f\n", wait_often());
            work();
            printf("%f\n", wait_once());
        }
    }
    return 0;
}
