/*
 * A JIT that announces its code in ./jit-PID.dump. Each argument is a step:
 *   a, b       puts a function of that name at the one address, and runs it from run_a or run_b
 *   buffer     from now on, leaves its records in stdio's buffer
 *   unlink     deletes the file
 *   fork       goes on in a child, which runs the code that it inherited
 *   wait       says "ready", and runs the last function until a byte comes in
 */
#define _GNU_SOURCE
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline, noclone))

/* push %rbp; mov %rsp,%rbp; 1: dec %rdi; jnz 1b; pop %rbp; ret */
static const uint8_t code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x5d, 0xc3};
static FILE *dump;
static void (*function)(long);
static volatile int runs[2];

static uint64_t time_on(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

static void put(const void *bytes, size_t size)
{
    fwrite(bytes, size, 1, dump);
}

static void compile(const char *name)
{
    static uint64_t index;
    uint64_t start = (uint64_t)function;
    uint64_t now = time_on(CLOCK_MONOTONIC);
    uint64_t line = 10 * (uint64_t)(*name - 'a' + 1);
    memcpy((void *)function, code, sizeof code);
    put((uint64_t[]){2 | (48 + sizeof "query.sql") << 32, now, start, 1, start, line}, 48);
    put("query.sql", sizeof "query.sql");
    uint64_t size = 56 + strlen(name) + 1 + sizeof code;
    put((uint64_t[]){size << 32, now, (uint64_t)getpid(), start, start, sizeof code, index++}, 56);
    put(name, strlen(name) + 1);
    put(code, sizeof code);
}

static inline __attribute__((always_inline)) void spin(void)
{
    for (uint64_t end = time_on(CLOCK_THREAD_CPUTIME_ID) + 200000000;
         time_on(CLOCK_THREAD_CPUTIME_ID) < end;)
        function(1000000);
}

APART static void run_a(void)
{
    spin();
    runs[0]++;
}

APART static void run_b(void)
{
    spin();
    runs[1]++;
}

int main(int argc, char **argv)
{
    char path[32];
    snprintf(path, sizeof path, "jit-%d.dump", getpid());
    dump = fopen(path, "w+e");
    put((uint32_t[]){0x4a695444, 1, 40, 62, 0, (uint32_t)getpid(), 0, 0, 0, 0}, 40);
    fflush(dump);
    function =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
        return 1;
    int flushes = 1;
    void (*volatile run)(void) = NULL;
    for (char **step = argv + 1; step < argv + argc; step++) {
        if (!strcmp(*step, "buffer")) {
            flushes = 0;
        } else if (!strcmp(*step, "unlink")) {
            unlink(path);
        } else if (!strcmp(*step, "fork")) {
            if (fork())
                return wait(NULL) < 0;
            run();
        } else if (!strcmp(*step, "wait")) {
            puts("ready");
            fflush(stdout);
            while (!poll(&(struct pollfd){.events = POLLIN}, 1, 0))
                run();
        } else {
            compile(*step);
            if (flushes)
                fflush(dump);
            run = **step == 'a' ? run_a : run_b;
            run();
        }
    }
    return fclose(dump);
}
