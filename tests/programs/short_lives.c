/*
 * usage: short_lives threads|processes SECONDS
 * Prints a line, waits for its input to end, and then uses that much CPU time: half in lasting(),
 * on its first thread, and half in fleeting(), on threads or processes that each use 1 to 20 ms.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static inline __attribute__((always_inline)) void spin(long us)
{
    for (long end = cpu_us() + us; cpu_us() < end;)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

__attribute__((noinline)) static void lasting(long us)
{
    spin(us);
}

__attribute__((noinline)) static void *fleeting(void *us)
{
    spin(*(long *)us);
    return NULL;
}

int main(int argc, char **argv)
{
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    for (long left = (long)(atof(argv[argc - 1]) * 1e6); left > 0;) {
        long us = 1000 + random() % 19000;
        pthread_t thread;
        lasting(us);
        if (!strcmp(argv[1], "threads")) {
            pthread_create(&thread, NULL, fleeting, &us);
            pthread_join(thread, NULL);
        } else if (fork() == 0) {
            _exit(fleeting(&us) != NULL);
        }
        wait(NULL);
        left -= 2 * us;
    }
    return 0;
}
