/*
 * A little JIT compiler. Each argument is a step, and one that compiles then runs its code:
 *
 *   +NAME    compiles at a new address, and lists that in the perf map
 *   =NAME    compiles at the same address
 *   !NAME    compiles at the same address, and writes the map anew
 *   <NAME    compiles at a new address, and leaves the line unfinished
 *   >REST    finishes that line
 *   hold     keeps the lines that follow in a buffer until it exits
 *   memfd    puts what follows into a memfd
 *   unlink   removes the map, and keeps writing to it
 *   setuid   becomes nobody; before the first line, so that the map is nobody's
 */
#define _GNU_SOURCE
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum {
    REGION_SIZE = 4096,
    SLOT_SIZE = 64,
    NOBODY = 65534
};

/* push %rbp; mov %rsp,%rbp; mov $1000000,%ecx; 1: dec %ecx; jnz 1b; pop %rbp; ret */
static const unsigned char loop[] = {0x55, 0x48, 0x89, 0xe5, 0xb9, 0x40, 0x42, 0x0f,
                                     0x00, 0xff, 0xc9, 0x75, 0xfc, 0x5d, 0xc3};
static char path[64];
static FILE *map;
static bool holds_lines;

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static char *new_region(int fd)
{
    if (fd >= 0 && ftruncate(fd, REGION_SIZE) != 0)
        exit(1);
    int flags = fd < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
    return mmap(NULL, REGION_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, flags, fd, 0);
}

static void compile_and_run(char *code, const char *step)
{
    if (!map || *step == '!')
        map = fopen(path, "w");
    memcpy(code, loop, sizeof loop);
    if (*step != '>')
        fprintf(map, "%lx %zx ", (unsigned long)code, sizeof loop);
    fprintf(map, "%s%s", step + 1, *step == '<' ? "" : "\n");
    if (!holds_lines)
        fflush(map);
    for (double end = now() + atof(getenv("SECONDS_TO_SPIN")); now() < end;)
        ((void (*)(void))code)();
}

int main(int argc, char **argv)
{
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    puts(path);
    fflush(stdout);
    char *code = new_region(-1);
    for (int i = 1; i < argc; i++) {
        if (strchr("+<", *argv[i]))
            code += SLOT_SIZE;
        if (strchr("+=!<>", *argv[i]))
            compile_and_run(code, argv[i]);
        else if (!strcmp(argv[i], "hold"))
            holds_lines = true;
        else if (!strcmp(argv[i], "memfd"))
            code = new_region(memfd_create("jit", 0));
        else if (!strcmp(argv[i], "unlink"))
            unlink(path);
        else if (setuid(NOBODY) != 0)
            return 1;
    }
    return 0;
}
