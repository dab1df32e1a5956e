/*
 * usage: pauses WAITING_THREADS
 * Spins, and prints for how many microseconds it stood still each time that something stopped it.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

static double now_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e6 + (double)now.tv_nsec / 1e3;
}

/* A stop counts as voluntary, and losing the CPU to another task does not. */
static long stop_count(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_nvcsw;
}

static void *wait_for_ever(void *unused)
{
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    for (long left = argc > 1 ? strtol(argv[1], NULL, 10) : 0; left > 0; left--)
        pthread_create(&thread, NULL, wait_for_ever, NULL);
    setlinebuf(stdout);
    puts("ready");
    double before = now_us();
    for (long known = stop_count();;) {
        double middle = now_us();
        if (stop_count() != known) {
            printf("%.1f\n", now_us() - before);
            middle = now_us();
            known = stop_count();
        }
        before = middle;
    }
}
