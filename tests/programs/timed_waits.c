/*
 * usage: timed_waits [untimed]
 * Has a thread in each wait that a stop would disturb, for ten minutes, and one half way through a
 * write. It prints a line when they are started, and ends when its input does. If a wait ends, so
 * does the program, with status 1.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#define WAIT __attribute__((noinline)) static void *

enum {
    LONG_S = 600
};

WAIT in_epoll(void *unused)
{
    epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, LONG_S * 1000);
    _exit(!unused);
}

WAIT in_sigtimedwait(void *unused)
{
    sigset_t none;
    sigemptyset(&none);
    sigtimedwait(&none, NULL, &(struct timespec){LONG_S, 0});
    _exit(!unused);
}

WAIT in_recv(void *unused)
{
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){LONG_S, 0},
               sizeof(struct timeval));
    recv(ends[0], &(char){0}, 1, 0);
    _exit(!unused);
}

WAIT in_write(void *unused)
{
    static char bytes[4 << 20];
    int ends[2];
    _exit(pipe(ends) || write(ends[1], bytes, sizeof bytes) || !unused);
}

/* Only its frame pointer, which no callee saves, tells the size of this frame. */
WAIT in_untimed_read(void *size)
{
    int ends[2];
    char bytes[strlen(size) * 100];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    _exit(read(ends[0], bytes, sizeof bytes) || size);
}

int main(int argc, char **argv)
{
    void *(*const waits[])(void *) = {in_epoll, in_sigtimedwait, in_recv, in_write};
    pthread_t thread;
    for (size_t i = 0; i < sizeof waits / sizeof *waits; i++)
        pthread_create(&thread, NULL, waits[i], NULL);
    if (argc > 1)
        pthread_create(&thread, NULL, in_untimed_read, argv[1]);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    return 0;
}
