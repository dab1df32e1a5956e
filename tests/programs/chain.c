/* Spends its time in spin(), which each mode reaches through a call chain that the tests know. */
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

static double seconds = 0.15;

FRAME void spin(void)
{
    for (int i = 0; i < 1000000; i++)
        KEEP(&i);
}

static double cpu_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline __attribute__((always_inline)) void inlined(void)
{
    for (double end = cpu_time() + seconds; cpu_time() < end;)
        spin(); /* the line of the inlined call */
}

FRAME void realigned(size_t size)
{
    _Alignas(64) char aligned[64];
    KEEP(aligned);
    KEEP(alloca(size));
    inlined();
}

FRAME void large(void)
{
    char buffer[20000];
    memset(buffer, 1, sizeof buffer);
    KEEP(buffer);
    realigned(48);
}

FRAME void work(void)
{
    large();
}

FRAME void recurse(int depth)
{
    depth ? recurse(depth - 1) : work();
    KEEP(&depth);
}

FRAME void *in_thread(void *name)
{
    pthread_setname_np(pthread_self(), name);
    work();
    return NULL;
}

FRAME void in_handler(int signal_number)
{
    (void)signal_number;
    work();
}

FRAME void in_vdso(void)
{
    struct timespec now;
    for (double end = cpu_time() + seconds; cpu_time() < end;)
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
}

FRAME void in_kernel(void)
{
    for (double end = cpu_time() + seconds; cpu_time() < end;)
        getppid();
}

FRAME void with_threads(void)
{
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, in_thread, "first");
    pthread_create(&threads[1], NULL, in_thread, "second");
    puts("started");
    fflush(stdout);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
}

FRAME void with_children(char *program)
{
    if (fork() == 0) {
        work();
        execl(program, program, "recurse", NULL);
    }
    wait(NULL);
}

FRAME void with_plugin(const char *path)
{
    void *plugin = dlopen(path, RTLD_NOW);
    ((void (*)(void (*)(void)))dlsym(plugin, "in_plugin"))(work);
    dlclose(plugin);
}

int main(int argc, char **argv)
{
    if (getenv("SECONDS_TO_SPIN"))
        seconds = atof(getenv("SECONDS_TO_SPIN"));
    signal(SIGUSR1, in_handler);
    for (int i = 1; i < argc; i++) {
        if (!strcmp(argv[i], "plain"))
            work();
        else if (!strcmp(argv[i], "recurse"))
            recurse(300);
        else if (!strcmp(argv[i], "overflow"))
            recurse(5000);
        else if (!strcmp(argv[i], "threads"))
            with_threads();
        else if (!strcmp(argv[i], "children"))
            with_children(argv[0]);
        else if (!strcmp(argv[i], "signal"))
            raise(SIGUSR1);
        else if (!strcmp(argv[i], "vdso"))
            in_vdso();
        else if (!strcmp(argv[i], "kernel"))
            in_kernel();
        else if (!strcmp(argv[i], "unlink"))
            unlink(argv[0]);
        else
            with_plugin(argv[i]);
    }
    return 0;
}
