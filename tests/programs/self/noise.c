/* usage: own_noise WALKS. Walks from random registers over random stacks, and counts each end. */
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>
#include <unistd.h>
#include <unspool/self.h>

enum {
    PAGE = 4096,
    MOST = 64,
    MOST_PLACES = 256,
    STOPS = 32
};

static struct {
    uintptr_t start, size;
} places[MOST_PLACES];
static size_t place_count;
static void *returns[MOST];
static size_t return_count;
static char *pages; /* forbidden, the stack, unmapped, and past the end of a file */

static uint64_t draw(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1442695040888963407U;
    return state ^ state >> 32;
}

static int note_segments(struct dl_phdr_info *info, size_t size, void *context)
{
    for (const ElfW(Phdr) *each = info->dlpi_phdr; each < info->dlpi_phdr + info->dlpi_phnum;
         each++)
        if (each->p_type == PT_LOAD && each->p_memsz && place_count < MOST_PLACES) {
            places[place_count].start = info->dlpi_addr + each->p_vaddr;
            places[place_count++].size = each->p_memsz + 16;
        }
    return 0;
}

static uintptr_t any_word(void)
{
    size_t place = draw() % place_count;
    switch (draw() % 8) {
    case 0:
        return draw() >> draw() % 64;
    case 1:
        return -(draw() % 64);
    case 2:
        return (uintptr_t)pages + draw() % 5 * PAGE + draw() % 64 - 32;
    case 3:
        return (uintptr_t)pages + PAGE + draw() % PAGE / 8 * 8;
    case 4:
        return (uintptr_t)&place + draw() % (1 << 18) - (1 << 17);
    case 5:
        return (uintptr_t)returns[draw() % return_count];
    default:
        return places[place].start + draw() % places[place].size;
    }
}

int main(int argc, char **argv)
{
    long ends[STOPS] = {0};
    pages = mmap(NULL, (size_t)4 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uintptr_t *stack = (uintptr_t *)(pages + PAGE);
    mprotect(stack, PAGE, PROT_READ | PROT_WRITE);
    munmap(pages + (size_t)2 * PAGE, PAGE);
    (void)mmap(pages + (size_t)3 * PAGE, PAGE, PROT_READ, MAP_SHARED | MAP_FIXED,
               memfd_create("", 0), 0);
    dl_iterate_phdr(note_segments, NULL);
    usp_self_init();
    return_count = (size_t)usp_backtrace(returns, MOST);
    for (long left = strtol(argv[1], NULL, 10); left; left--) {
        ucontext_t context;
        void *found[MOST];
        int stop;
        for (size_t i = 0; left % 16 == 0 && i < PAGE / sizeof *stack; i++)
            stack[i] = any_word();
        for (size_t i = 0; i < 36; i++)
            ((uintptr_t *)&context.uc_mcontext)[i] = any_word();
        usp_backtrace_from(&context, found, MOST, &stop);
        ends[stop]++;
    }
    for (int stop = 0; stop < STOPS; stop++)
        if (ends[stop])
            printf("%s %ld\n", usp_stop_name(stop), ends[stop]);
}
