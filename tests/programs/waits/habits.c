/* Ways to wait that are hard to sample. Each prints names, and the seconds that it measured. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noipa)) static

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

#define NAP(name, microseconds)                                                                    \
    FRAME double name(void)                                                                        \
    {                                                                                              \
        double start = now();                                                                      \
        usleep(microseconds);                                                                      \
        return now() - start;                                                                      \
    }

NAP(brief, 60)
NAP(longer, 600)
NAP(rare, 30000)
NAP(in_crowd, 2000)

/* Many brief waits, fewer longer ones, and a single long one among them. */
static void mixed(void)
{
    double brief_s = 0;
    double longer_s = 0;
    prctl(PR_SET_TIMERSLACK, 1);
    for (int i = 0; i < 1000; i++) {
        for (int j = 0; j < 6; j++)
            brief_s += brief();
        longer_s += longer();
        if (i == 500)
            printf("rare %f\n", rare());
    }
    printf("brief %f\nlonger %f\n", brief_s, longer_s);
}

static void *nap_for_a_while(void *sum)
{
    for (double end = now() + 1.5; now() < end;)
        *(double *)sum += in_crowd();
    return NULL;
}

static void crowd(void)
{
    static pthread_t threads[100];
    static double sums[100];
    double sum = 0;
    for (size_t i = 0; i < 100; i++)
        pthread_create(&threads[i], NULL, nap_for_a_while, &sums[i]);
    for (size_t i = 0; i < 100; i++) {
        pthread_join(threads[i], NULL);
        sum += sums[i];
    }
    printf("in_crowd %f\n", sum);
}

/* Prints the scheduler's own count of the time that the thread was queued. */
FRAME void *compete(void *name)
{
    pthread_setname_np(pthread_self(), name);
    for (double end = now() + 1; now() < end;)
        ;
    char line[100] = "";
    if (read(open("/proc/thread-self/schedstat", O_RDONLY), line, sizeof line - 1) < 0)
        abort();
    printf("%s %f\n", (char *)name, strtod(strchr(line, ' '), NULL) / 1e9);
    return NULL;
}

static void rivals(void)
{
    pthread_t one;
    pthread_t other;
    pthread_create(&one, NULL, compete, "one");
    pthread_create(&other, NULL, compete, "other");
    pthread_join(one, NULL);
    pthread_join(other, NULL);
}

FRAME void burst(void)
{
    for (volatile int i = 0; i < 400000; i++)
        ;
}

/* Nearly all of its CPU time is in `burst`. Sleeps of one length could keep step with the ticks. */
static void bursts(void)
{
    for (double end = now() + 4; now() < end; usleep(1000 + rand() % 2000))
        burst();
}

static struct uffdio_range page;

static void *supply_page(void *fd)
{
    struct uffd_msg message;
    if (read(*(int *)fd, &message, sizeof message) < 0)
        abort();
    usleep(100000);
    ioctl(*(int *)fd, UFFDIO_ZEROPAGE, &(struct uffdio_zeropage){.range = page});
    return NULL;
}

FRAME void on_page(void)
{
    int fd = (int)syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
    volatile char *memory = mmap(NULL, 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    page = (struct uffdio_range){(size_t)memory, 4096};
    if (ioctl(fd, UFFDIO_API, &(struct uffdio_api){.api = UFFD_API}) ||
        ioctl(fd, UFFDIO_REGISTER,
              &(struct uffdio_register){page, UFFDIO_REGISTER_MODE_MISSING, 0}))
        abort();
    pthread_t thread;
    pthread_create(&thread, NULL, supply_page, &fd);
    (void)*memory;
    pthread_join(thread, NULL);
}

FRAME void on_disk(void)
{
    static char block[1 << 16];
    int fd = open("written", O_WRONLY | O_CREAT, 0600);
    for (double end = now() + 0.2; now() < end;)
        if (pwrite(fd, block, sizeof block, 0) < 0 || fsync(fd))
            abort();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } habits[] = {{"mixed", mixed},   {"crowd", crowd},  {"rivals", rivals},
                  {"bursts", bursts}, {"page", on_page}, {"disk", on_disk}};
    for (int i = 1; i < argc; i++)
        for (size_t j = 0; j < sizeof habits / sizeof *habits; j++)
            if (!strcmp(argv[i], habits[j].name))
                habits[j].run();
    return 0;
}
