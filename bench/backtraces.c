/*
 * usage: backtraces walks | backtraces start LIBRARY
 * Times usp_backtrace, unw_backtrace and a walk of frame pointers, and prints lines of JSON. The
 * functions come from bench/in_process.py, once without frame pointers and once with them.
 */
#include "backtraces.h"

#include <dlfcn.h>
#include <libunwind.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unspool/self.h>

enum {
    MOST_FRAMES = 256,
    MOST_STACKS = 256,
    ROUNDS = 41,
    REPEATS = 256,
    NS_PER_S = 1000000000
};

typedef int walker(void **addresses, int most);

static walker *chosen;
static int repeats;
static int depth;
static void *addresses[MOST_FRAMES];
static int count;
static double spent_ns;

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * NS_PER_S + (double)now.tv_nsec;
}

/* With the usual check, that each frame lies above the last. */
__attribute__((noinline)) static int follow_frame_pointers(void **found, int most)
{
    void **frame = __builtin_frame_address(0);
    int done = 0;
    for (void **last = NULL; done < most && frame > last; last = frame, frame = *frame)
        found[done++] = frame[1];
    return done;
}

__attribute__((noinline)) static int walk_nothing(void **found, int most)
{
    __asm__ volatile("" : : "r"(found) : "memory");
    return most;
}

/* libc's frames have no frame pointers, so that walk is given the number of ours. */
void at_top(void)
{
    int most = chosen == follow_frame_pointers ? depth + 2 : MOST_FRAMES;
    double start = now_ns();
    for (int i = 0; i < repeats; i++)
        count = chosen(addresses, most);
    spent_ns += now_ns() - start;
}

static unsigned short paths[MOST_STACKS][MOST_FRAMES];

/* Nanoseconds for a walk. With many stacks, each is built anew and walked once. */
__attribute__((noinline)) static double time_walks(walker *walk, int first, int stacks)
{
    stage *const *stages = walk == follow_frame_pointers ? framed_stages : plain_stages;
    chosen = walk;
    repeats = stacks == 1 ? REPEATS : 1;
    spent_ns = 0;
    for (int i = first; i < first + stacks; i++)
        stages[paths[i][depth - 1]](paths[i], depth - 1);
    return spent_ns / (repeats * stacks);
}

static int count_differing(int stacks)
{
    static walker *volatile const walkers[] = {usp_backtrace, unw_backtrace};
    static volatile int sides = 2; /* so that both come from one call */
    void *found[2][MOST_FRAMES];
    int differing = 0;
    for (int i = 0; i < stacks; i++) {
        memset(found, 0, sizeof found);
        for (int side = 0; side < sides; side++) {
            time_walks(walkers[side], i, 1);
            memcpy(found[side], addresses, (size_t)count * sizeof *addresses);
        }
        differing += count < depth || memcmp(found[0], found[1], sizeof *found) != 0;
    }
    return differing;
}

static void compare(int stacks)
{
    static const struct {
        const char *name;
        walker *walk;
    } sides[] = {{"unspool", usp_backtrace},
                 {"libunwind", unw_backtrace},
                 {"frame pointers", follow_frame_pointers}};
    int differing = count_differing(stacks);
    for (int round = 0; round < ROUNDS; round++) {
        printf("{\"stacks\": %d, \"depth\": %d, \"differing\": %d", stacks, depth, differing);
        for (size_t i = 0; i < sizeof sides / sizeof *sides; i++) {
            double clock_ns = time_walks(walk_nothing, 0, stacks);
            time_walks(sides[i].walk, 0, stacks);
            double walk_ns = time_walks(sides[i].walk, 0, stacks) - clock_ns;
            if (count < depth)
                abort();
            printf(", \"%s\": %.3f", sides[i].name, walk_ns / count);
        }
        puts("}");
    }
}

int main(int argc, char **argv)
{
    unsigned seed = 1;
    for (int i = 0; i < MOST_STACKS; i++)
        for (int j = 0; j < MOST_FRAMES; j++)
            paths[i][j] = (unsigned short)(rand_r(&seed) % STAGES);
    if (argc == 3 && !dlopen(argv[2], RTLD_NOW))
        return puts(dlerror()), EXIT_FAILURE;
    double start = now_ns();
    if (usp_self_init())
        return EXIT_FAILURE;
    double init_ns = now_ns() - start;
    if (argc == 3) {
        depth = 32;
        time_walks(usp_backtrace, 0, 2); /* the first stack, and another as new */
        printf("{\"init\": %.0f, \"first\": %.0f}\n", init_ns, spent_ns);
        return EXIT_SUCCESS;
    }
    for (int stacks = 1; stacks <= MOST_STACKS; stacks *= MOST_STACKS)
        for (depth = 32; depth <= 128; depth *= 4)
            compare(stacks);
    return EXIT_SUCCESS;
}
