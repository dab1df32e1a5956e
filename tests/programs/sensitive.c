/*
 * usage: sensitive epoll|signals|vfork|leaderless|exec|relay
 * Does what a careless tracer would spoil. It prints a line when it is ready, and ends when its
 * input does, with status 0 if all was well. Built with frame pointers, it must be paused to be
 * walked.
 */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

static volatile sig_atomic_t received;

static void say_ready(void)
{
    puts("ready");
    fflush(stdout);
}

static int input_has_ended(int patience_ms)
{
    return poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, patience_ms) > 0;
}

/* The first wait must time out, and the second must not fail. */
static int wait_with_epoll(void)
{
    struct epoll_event event = {.events = EPOLLIN};
    int idle = epoll_create1(0);
    int input = epoll_create1(0);
    epoll_ctl(input, EPOLL_CTL_ADD, STDIN_FILENO, &event);
    say_ready();
    return epoll_wait(idle, &event, 1, 300) != 0 || epoll_wait(input, &event, 1, -1) != 1;
}

static void count(int signal_number)
{
    received += signal_number == SIGRTMIN;
}

/* Each signal must have arrived by the time that raise returns. */
static int count_signals(void)
{
    signal(SIGRTMIN, count);
    say_ready();
    for (int sent = 1; sent % 100 || !input_has_ended(0); sent++)
        if (raise(SIGRTMIN) != 0 || received != sent)
            return 1;
    return 0;
}

/* Until the child ends, nothing but SIGKILL can move its parent. */
static int wait_in_vfork(void)
{
    if (vfork() == 0) {
        say_ready();
        _exit(!input_has_ended(-1));
    }
    return 0;
}

static void *outlive_leader(void *leader)
{
    pthread_join(*(pthread_t *)leader, NULL);
    say_ready();
    exit(!input_has_ended(-1));
}

static int end_leader(void)
{
    static pthread_t leader;
    pthread_t other;
    leader = pthread_self();
    pthread_create(&other, NULL, outlive_leader, &leader);
    pthread_exit(NULL);
}

static void *spin(void *unused)
{
    while (!received)
        continue;
    return unused;
}

static void *exec_again(void *argv)
{
    usleep(2000);
    execv(*(char **)argv, argv);
    exit(1);
}

/* Some thread but the first execs, again and again, while the others are busy. */
static int keep_execing(char **argv)
{
    static const char again[] = "HAS_EXECED";
    if (!getenv(again))
        say_ready();
    setenv(again, "1", 1);
    if (input_has_ended(0))
        return 0;
    pthread_t thread;
    for (int i = 0; i < 3; i++)
        pthread_create(&thread, NULL, i == 1 ? exec_again : spin, argv);
    return spin(argv) != NULL;
}

static int is_traced(void)
{
    int tracer = 0;
    FILE *status = fopen("/proc/self/status", "r");
    for (char line[256]; fgets(line, sizeof line, status);)
        sscanf(line, "TracerPid: %d", &tracer);
    fclose(status);
    return tracer;
}

/* A second thread execs, 100 times over. A tracer that neither stops it nor lets go is a failure.
 */
static int relay(char **argv)
{
    static const char tally[] = "EXECS";
    for (clock_t start = clock(); is_traced();)
        if (clock() - start > 5 * CLOCKS_PER_SEC)
            return 1;
    int done = getenv(tally) ? atoi(getenv(tally)) : 0;
    if (done == 100)
        return 0;
    char text[16];
    snprintf(text, sizeof text, "%d", done + 1);
    setenv(tally, text, 1);
    pthread_t thread;
    pthread_create(&thread, NULL, exec_again, argv);
    return spin(argv) != NULL;
}

int main(int argc, char **argv)
{
    const char *mode = argv[argc - 1];
    return !strcmp(mode, "epoll")     ? wait_with_epoll()
           : !strcmp(mode, "signals") ? count_signals()
           : !strcmp(mode, "exec")    ? keep_execing(argv)
           : !strcmp(mode, "relay")   ? relay(argv)
           : !strcmp(mode, "vfork")   ? wait_in_vfork()
                                      : end_leader();
}
