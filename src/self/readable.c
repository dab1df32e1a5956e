#include "self/readable.h"

#include <errno.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    KERNEL_SIGNAL_SET_SIZE = 8,
    LONGEST_STRIDE = 64 << 20, /* half the least gap that Linux leaves below the first stack */
};

USP_STATIC_TLS struct usp_range usp_known_stack;
static USP_STATIC_TLS uint64_t above_hole; /* nothing below this is the thread's stack */

/* rt_sigprocmask copies the set before it looks at `how` (Linux, kernel/signal.c). */
static bool can_read(uint64_t page)
{
    enum {
        INVALID_HOW = -1
    };
    int saved_errno = errno;
    bool was_copied =
        page && syscall(SYS_rt_sigprocmask, INVALID_HOW, page, NULL, KERNEL_SIGNAL_SET_SIZE) &&
        errno == EINVAL;
    errno = saved_errno;
    return was_copied;
}

static uint64_t page_of(uint64_t address)
{
    return address - address % USP_SMALLEST_PAGE;
}

bool usp_can_probe(void)
{
    return can_read(page_of((uintptr_t)&usp_known_stack)) && !can_read(page_of(UINT64_MAX));
}

bool usp_reach(struct usp_range *window, uint64_t address)
{
    uint64_t page = page_of(address);
    if (usp_range_holds(*window, address))
        return true;
    if (usp_range_holds(usp_known_stack, address)) {
        *window = usp_known_stack;
        return true;
    }
    if (!can_read(page))
        return false;
    if (page != window->end)
        window->start = page;
    window->end = page + USP_SMALLEST_PAGE;
    return true;
}

USP_UNCHECKED size_t usp_read_own(struct usp_range *window, uint64_t address, size_t size,
                                  void *out)
{
    size_t done = 0;
    while (done < size && usp_reach(window, address + done))
        for (; done < size && address + done < window->end; done++)
            ((uint8_t *)out)[done] = *(const volatile uint8_t *)(uintptr_t)(address + done);
    return done;
}

/* The kernel puts AT_RANDOM's bytes atop the first stack, and glibc its descriptor atop the others.
 */
static uint64_t top_of_stack(void)
{
    return syscall(SYS_gettid) == syscall(SYS_getpid) ? getauxval(AT_RANDOM)
                                                      : (uintptr_t)pthread_self();
}

/*
 * A coroutine's stack may be unmapped at any time. A hole or a guard page parts it from the
 * thread's, and is likely near one of the two. A signal handler may walk between any two of these
 * stores.
 */
void usp_learn_stack(uint64_t sp)
{
    volatile struct usp_range *known = &usp_known_stack;
    if (!known->end) {
        uint64_t top = page_of(top_of_stack()) + USP_SMALLEST_PAGE;
        known->start = top;
        known->end = top;
    }
    if (sp < above_hole || known->start - sp > LONGEST_STRIDE)
        return;
    uint64_t pages[] = {page_of(sp), known->start - USP_SMALLEST_PAGE};
    for (; pages[0] <= pages[1]; pages[0] += USP_SMALLEST_PAGE, pages[1] -= USP_SMALLEST_PAGE) {
        for (size_t i = 0; i < USP_COUNT(pages); i++) {
            if (!can_read(pages[i])) {
                above_hole = pages[i] + USP_SMALLEST_PAGE;
                return;
            }
        }
    }
    known->start = page_of(sp);
}
