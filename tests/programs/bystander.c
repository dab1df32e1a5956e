/*
 * usage: bystander signals|mappings
 * Prints a line when it is ready, and when its input ends, what has happened to it.
 * "signals" counts the signals that it gets. "mappings" watches its own mappings with a perf event,
 * as another profiler would, and says whether the record claims a build id that was not asked for.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void wait_for_input(void)
{
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}

static void report(int signal_number)
{
    dprintf(STDOUT_FILENO, "%s\n", sigabbrev_np(signal_number));
}

static int watch_mappings(void)
{
    size_t page = (size_t)getpagesize();
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof attr,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .exclude_kernel = 1,
                                   .mmap = 1,
                                   .mmap2 = 1};
    int fd = (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0);
    char *ring = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    wait_for_input();
    if (ring == MAP_FAILED || mmap(NULL, page, PROT_READ | PROT_EXEC, MAP_PRIVATE,
                                   open("/proc/self/exe", O_RDONLY), 0) == MAP_FAILED)
        return 1;
    const struct perf_event_header *record = (const void *)(ring + page);
    puts(record->type != PERF_RECORD_MMAP2               ? "no record"
         : record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID ? "marked"
                                                         : "sound");
    return 0;
}

int main(int argc, char **argv)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    if (!strcmp(argv[argc - 1], "mappings"))
        return watch_mappings();
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        signal(signals[i], report);
    wait_for_input();
    return 0;
}
