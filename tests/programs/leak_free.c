/*
 * usage: leak_free [long] alone|first|other|sleep|epoll
 * For -fsanitize=address. It leaks nothing, but only a busy thread's stack may prove that. The last
 * argument says which thread exits, or what the first one waits in before it does. With `long` that
 * wait lasts for a second, and the busy thread's CPU time is printed in nanoseconds.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

static volatile int has_allocated;

static void *keep_memory(void *unused)
{
    char *volatile memory = malloc(100);
    for (has_allocated = 1; memory;)
        continue;
    return unused;
}

static void *work_and_exit(void *unused)
{
    for (volatile int i = 0; i < 5000000; i++)
        continue;
    exit(unused != NULL);
}

static void print_cpu_time(pthread_t thread)
{
    clockid_t clock;
    struct timespec time;
    pthread_getcpuclockid(thread, &clock);
    clock_gettime(clock, &time);
    printf("%lld\n", time.tv_sec * 1000000000LL + time.tv_nsec);
}

int main(int argc, char **argv)
{
    const char *mode = argv[argc - 1];
    int wait_ms = argc > 2 ? 1000 : 15;
    pthread_t thread;
    if (strcmp(mode, "alone") != 0 && !pthread_create(&thread, NULL, keep_memory, NULL))
        while (!has_allocated)
            continue;
    if (!strcmp(mode, "other") && !pthread_create(&thread, NULL, work_and_exit, NULL))
        pthread_join(thread, NULL);
    if (!strcmp(mode, "sleep"))
        usleep(wait_ms * 1000);
    else if (!strcmp(mode, "epoll"))
        epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, wait_ms);
    else
        work_and_exit(NULL);
    if (argc > 2)
        print_cpu_time(thread);
}
