/* The C half of switches.go. Functions are exported, so that a stripped file names them. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

void goNest(int depth, int job);
void goNothing(void);

static volatile unsigned sink;

#define FUNCTION __attribute__((noipa))

FUNCTION void c_nothing(void)
{
}

FUNCTION void c_spin(void)
{
    for (unsigned i = 0; i < 200000; i++)
        sink += i;
}

FUNCTION void c_wait(void)
{
    char byte;
    sink += (unsigned)read(STDIN_FILENO, &byte, 1);
}

/* Its array makes it need a frame pointer, which a walk must get back after the callback. */
FUNCTION void c_nest(int depth, int job)
{
    volatile char room[depth + 1];
    room[depth] = 0;
    goNest(depth, job);
    sink += room[depth];
}

FUNCTION void c_call_back_often(void)
{
    for (int i = 0; i < 1000; i++)
        goNothing();
}

FUNCTION void *c_thread(void *job)
{
    for (int i = 0; i < 10; i++)
        c_nest(1, *(int *)job);
    return NULL;
}

FUNCTION void c_run_thread(int job)
{
    pthread_t thread;
    pthread_create(&thread, NULL, c_thread, &job);
    pthread_join(thread, NULL);
}

FUNCTION void c_handler(int number)
{
    c_spin();
    sink += (unsigned)number;
}

FUNCTION void c_raise(void)
{
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = c_handler, .sa_flags = SA_ONSTACK}, NULL);
    raise(SIGUSR2);
    sink++;
}
