/*
 * The thread "waiter" spends a phase each on the CPU, asleep, on a mutex, on a pipe, on a socket,
 * in poll and on a child. The thread "helper" ends the waits that need a waker. Each phase's name
 * and its length in seconds are printed. The argument is the length to aim for, in milliseconds.
 */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PHASE __attribute__((noipa)) static void
#define NO_TAIL_CALL __asm__ volatile("")

static int milliseconds;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int orders[2], data[2], sockets[2], silent[2];

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void put(int fd)
{
    if (write(fd, "x", 1) != 1)
        abort();
}

static void get(int fd)
{
    char byte;
    if (read(fd, &byte, 1) != 1)
        abort();
}

PHASE on_cpu(void)
{
    for (double end = now() + milliseconds / 1e3; now() < end;)
        ;
}

PHASE asleep(void)
{
    usleep(milliseconds * 1000);
    NO_TAIL_CALL;
}

PHASE on_mutex(void)
{
    put(orders[1]);
    pthread_mutex_lock(&mutex);
    NO_TAIL_CALL;
}

PHASE on_pipe(void)
{
    put(orders[1]);
    get(data[0]);
}

PHASE on_socket(void)
{
    put(orders[1]);
    get(sockets[0]);
}

PHASE polls_pipe(void)
{
    put(orders[1]);
    poll(&(struct pollfd){data[0], POLLIN, 0}, 1, -1);
    NO_TAIL_CALL;
}

PHASE polls_silent_socket(void)
{
    poll(&(struct pollfd){silent[0], POLLIN, 0}, 1, milliseconds);
    NO_TAIL_CALL;
}

PHASE polls_nothing(void)
{
    poll(NULL, 0, milliseconds);
    NO_TAIL_CALL;
}

PHASE on_child(void)
{
    if (!fork()) {
        usleep(milliseconds * 1000);
        _exit(0);
    }
    wait(NULL);
    NO_TAIL_CALL;
}

PHASE release_mutex(void)
{
    pthread_mutex_unlock(&mutex);
    NO_TAIL_CALL;
}

PHASE fill_pipe(void)
{
    put(data[1]);
}

PHASE fill_socket(void)
{
    put(sockets[1]);
}

static void *wait_in_turn(void *unused)
{
#define NAMED(phase)                                                                               \
    {                                                                                              \
#phase, phase                                                                              \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } phases[] = {
        NAMED(on_cpu),    NAMED(asleep),     NAMED(on_mutex),      NAMED(on_pipe),
        NAMED(on_socket), NAMED(polls_pipe), NAMED(polls_nothing), NAMED(polls_silent_socket),
        NAMED(on_child)};
    pthread_setname_np(pthread_self(), "waiter");
    for (size_t i = 0; i < sizeof phases / sizeof *phases; i++) {
        double start = now();
        phases[i].run();
        printf("%s %f\n", phases[i].name, now() - start);
    }
    return unused;
}

int main(int argc, char **argv)
{
    milliseconds = argc > 1 ? atoi(argv[1]) : 500;
    if (pipe(orders) || pipe(data) || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) ||
        socketpair(AF_UNIX, SOCK_STREAM, 0, silent))
        return 1;
    pthread_setname_np(pthread_self(), "helper");
    pthread_mutex_lock(&mutex);
    pthread_t waiter;
    pthread_create(&waiter, NULL, wait_in_turn, NULL);
    void (*const answers[])(void) = {release_mutex, fill_pipe, fill_socket, fill_pipe};
    for (size_t i = 0; i < sizeof answers / sizeof *answers; i++) {
        get(orders[0]);
        usleep(milliseconds * 1000);
        answers[i]();
    }
    return pthread_join(waiter, NULL);
}
