/* Two threads pass a byte back and forth through pipes. It prints the ns that a round trip took. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static int there[2], back[2];
static long rounds;

static void *answer(void *unused)
{
    char byte;
    for (long i = 0; i < rounds; i++)
        if (read(there[0], &byte, 1) != 1 || write(back[1], &byte, 1) != 1)
            abort();
    return unused;
}

static double now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    if (rounds < 1 || pipe(there) || pipe(back) || pthread_create(&thread, NULL, answer, NULL))
        return 1;
    char byte = 0;
    double start_ns = now_ns();
    for (long i = 0; i < rounds; i++)
        if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
            abort();
    printf("%.1f\n", (now_ns() - start_ns) / (double)rounds);
    return pthread_join(thread, NULL);
}
