/*
 * usage: sanitized_work bursts|children|starved|starved-leader
 * For -fsanitize=leak, whose pauses are rare and stop all threads.
 */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void spin_for(double seconds)
{
    for (double end = now() + seconds; now() < end;)
        continue;
}

static void first_half(void)
{
    spin_for(0.002);
}

static void second_half(void)
{
    spin_for(0.002);
}

/* Prints the share of its time that it worked for. */
static int work_in_bursts(void)
{
    double start = now();
    double worked = 0;
    for (unsigned i = 0; i < 300; i++) {
        double burst_start = now();
        first_half();
        second_half();
        worked += now() - burst_start;
        usleep(4000 + i * 7919 % 8000);
    }
    printf("%f\n", worked / (now() - start));
    return 0;
}

static void *idle(void *unused)
{
    pause();
    return unused;
}

/* A pause as the wait begins or ends can add a sleep or two. Each stop during it adds two more. */
static int wait_undisturbed(void)
{
    struct rusage before;
    struct rusage after;
    getrusage(RUSAGE_SELF, &before);
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 1000);
    getrusage(RUSAGE_SELF, &after);
    return after.ru_nvcsw - before.ru_nvcsw > 4;
}

/* Children come and go while an older one waits, so that it is often the newest again. */
static int outlive_a_wait(void)
{
    pid_t waiter = fork();
    if (!waiter)
        _exit(wait_undisturbed());
    pthread_t thread;
    for (int i = 0; i < 4; i++)
        pthread_create(&thread, NULL, idle, NULL);
    for (double end = now() + 1; now() < end;) {
        pid_t child = fork();
        if (!child)
            _exit(0);
        waitpid(child, NULL, 0);
    }
    int status = 1;
    waitpid(waiter, &status, 0);
    return status != 0;
}

static volatile int is_starving;

static void *starve(void *unused)
{
    char *volatile memory = malloc(100);
    sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
    for (is_starving = 1; memory;)
        continue;
    return unused;
}

/* On a busy CPU the other thread is slow to stop, and only its stack shows that nothing leaks. */
static int exit_beside_a_starved_thread(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, starve, NULL);
    while (!is_starving)
        continue;
    spin_for(0.1);
    return 0;
}

static void *exit_after_input(void *unused)
{
    while (!is_starving)
        continue;
    puts("ready");
    fflush(stdout);
    getchar();
    spin_for(0.05);
    exit(unused != NULL);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (!strcmp(argv[argc - 1], "starved-leader"))
        return pthread_create(&thread, NULL, exit_after_input, NULL) || starve(NULL);
    if (!strcmp(argv[argc - 1], "starved"))
        return exit_beside_a_starved_thread();
    return !strcmp(argv[argc - 1], "bursts") ? work_in_bursts() : outlive_a_wait();
}
