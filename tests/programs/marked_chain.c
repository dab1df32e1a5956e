/* Spins at the end of a call chain that it has written down, until it is killed. */
#include "marked_chain.h"

#include <alloca.h>
#include <unistd.h>

#ifdef __clang__
#define FRAME __attribute__((noinline, disable_tail_calls))
#else
#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))
#endif
#define KEEP(pointer) __asm__ volatile("" : : "r"(pointer) : "memory")

#ifdef __arm__
#define CODE_ADDRESS(pointer) ((uintptr_t)(pointer) & ~(uintptr_t)1) /* less Thumb's bit */
#else
#define CODE_ADDRESS(pointer) ((uintptr_t)(pointer))
#endif
#define NOTE_CALL() (calls[call_count++] = CODE_ADDRESS(__builtin_return_address(0)))

static uintptr_t calls[MARK_MOST_CALLS];
static unsigned call_count;
static volatile int spins = 1;

/* A leaf. The mark is in its caller's frame, as its own could lie below SP. */
FRAME void spin(volatile struct mark *mark)
{
    NOTE_CALL();
    for (unsigned i = 0; i < call_count; i++)
        mark->return_addresses[i] = calls[i];
    mark->call_count = call_count;
    mark->own_address = (uintptr_t)mark;
    mark->word_size = sizeof(void *);
    mark->spin_address = CODE_ADDRESS(spin);
    mark->magic = MARK_MAGIC;
    while (spins)
        continue;
}

FRAME void large(void)
{
    char buffer[2000];
    struct mark mark;
    NOTE_CALL();
    KEEP(buffer);
    spin(&mark);
}

/* Only the frame pointer leads out of this. */
FRAME void dynamic(unsigned size)
{
    NOTE_CALL();
    KEEP(alloca(size));
    large();
}

FRAME void recurse(unsigned depth)
{
    NOTE_CALL();
    depth ? recurse(depth - 1) : dynamic(48);
    KEEP(&depth);
}

FRAME int main(void)
{
    NOTE_CALL();
    alarm(300);
    recurse(5);
    return 0;
}
