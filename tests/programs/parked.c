/*
 * usage: parked PLUGIN wait|fault|vdso [THREADS]
 * Parks threads at the ends of call chains that the tests know. Then it prints a line and waits for
 * its input to end, or starts one more thread, which faults.
 */
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

enum {
    STACK_SIZE = 256 << 10,
    DEPTH = 500
};

static sem_t parked;
static void *volatile nowhere;
static volatile int has_ended;

FRAME void park(void)
{
    sem_post(&parked);
    while (!has_ended)
        pause();
}

static inline __attribute__((always_inline)) void inlined(void)
{
    park(); /* the line of the inlined call */
}

FRAME void takes_many(long a, long b, long c, long d, long e, long f, long g, long h, long i,
                      long j)
{
    inlined();
    KEEP(a + b + c + d + e + f + g + h + i + j);
}

/* On aarch64 the outgoing arguments lie below the saved x29 and x30. */
FRAME void passes_many(void)
{
    takes_many(1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
}

FRAME void *with_alloca(void *size)
{
    KEEP(alloca((size_t)size + 16));
    passes_many();
    return NULL;
}

FRAME void recurse(int depth)
{
    char padding[200];
    KEEP(padding);
    depth ? recurse(depth - 1) : park();
}

FRAME void *deep(void *unused)
{
    recurse(DEPTH);
    return unused;
}

FRAME void in_handler(int signal_number)
{
    park();
    KEEP(signal_number);
}

FRAME void *signalled(void *unused)
{
    sigaltstack(&(stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = in_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR1);
    return unused;
}

FRAME void *with_plugin(void *path)
{
    ((void (*)(void (*)(void)))dlsym(dlopen(path, RTLD_NOW), "in_plugin"))(park);
    return NULL;
}

FRAME void spin(void)
{
    sem_post(&parked);
    while (!has_ended)
        continue;
}

FRAME void *busy(void *unused)
{
    spin();
    return unused;
}

FRAME void fault(void)
{
    *(volatile int *)nowhere = 0;
}

FRAME void *faulting(void *mode)
{
    usleep(100000); /* qemu dumps the other threads as they run, so let them settle */
    if (strcmp(mode, "vdso") != 0)
        fault();
    else
        clock_gettime(CLOCK_MONOTONIC_COARSE, nowhere);
    return NULL;
}

FRAME void start(void *(*function)(void *), const char *name, void *argument)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    pthread_create(&thread, &attributes, function, argument);
    pthread_setname_np(thread, name);
    sem_wait(&parked);
}

int main(int argc, char **argv)
{
    sem_init(&parked, 0, 0);
    start(with_plugin, "plugin", argv[1]);
    start(deep, "deep", NULL);
    start(signalled, "signalled", NULL);
    for (long left = argc > 3 ? strtol(argv[3], NULL, 10) : 1; left > 0; left--)
        start(with_alloca, "\033[31malloca", NULL);
    if (strcmp(argv[2], "wait") != 0)
        start(faulting, "faulting", argv[2]);
    start(busy, "busy", NULL);
    puts("ready");
    fflush(stdout);
    return getchar() != EOF;
}
