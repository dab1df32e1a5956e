/*
 * usage: spawner parent|children|bursts|hidden
 * The parent spends equal CPU time in spawning() and in alone(); or the children do all the work,
 * each in less than a sampling period; or the parent works in such bursts, and sleeps between them;
 * or it forbids tracing, and then works.
 */
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

enum {
    ROUNDS = 1000
};

static const double round_seconds = 0.0004;

static double cpu_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Built without optimisation, so each function has a frame. */
static void burn(double seconds)
{
    for (double end = cpu_time() + seconds; cpu_time() < end;)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

/* Rounds of one length would beat against the sampling timer, which then sees one phase of them. */
static double uneven_seconds(void)
{
    return round_seconds * (0.5 + drand48());
}

static void spawning(void)
{
    burn(uneven_seconds());
}

static void alone(void)
{
    burn(uneven_seconds());
}

static void *child(void *works)
{
    if (works)
        burn(round_seconds);
    return NULL;
}

static int work_in_bursts(void)
{
    for (int i = 0; i < ROUNDS; i++) {
        alone();
        usleep(500);
    }
    return 0;
}

static int work_hidden(void)
{
    prctl(PR_SET_DUMPABLE, 0);
    burn(0.6);
    return 0;
}

int main(int argc, char **argv)
{
    /* The kernel swaps events only at a switch from one thread straight to the other. */
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(sched_getcpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);

    if (argc > 1 && !strcmp(argv[1], "bursts"))
        return work_in_bursts();
    if (argc > 1 && !strcmp(argv[1], "hidden"))
        return work_hidden();
    int parent_works = argc > 1 && !strcmp(argv[1], "parent");
    for (int i = 0; i < ROUNDS; i++) {
        if (parent_works)
            spawning();
        pthread_t thread;
        pthread_create(&thread, NULL, child, parent_works ? NULL : argv);
        pthread_join(thread, NULL);
    }
    for (int i = 0; parent_works && i < ROUNDS; i++)
        alone();
    return 0;
}
