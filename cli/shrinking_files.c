#include "shrinking_files.h"

#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

static volatile sig_atomic_t has_shrunk;
static uintptr_t page_size;

static void replace_lost_page(int signal_number, siginfo_t *fault, void *context)
{
    (void)context;
    void *page = (void *)((uintptr_t)fault->si_addr & -page_size);
    if (fault->si_code == BUS_ADRERR &&
        mmap(page, page_size, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == page) {
        has_shrunk = 1;
        return;
    }
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

void survive_shrinking_files(void)
{
    page_size = (uintptr_t)getpagesize();
    struct sigaction action = {.sa_sigaction = replace_lost_page, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, NULL);
}

bool a_file_has_shrunk(void)
{
    return has_shrunk;
}
