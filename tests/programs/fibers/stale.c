/* Switches to a context whose innermost word is a return address that an earlier call has left. */
#include <ucontext.h>

#define FRAME __attribute__((noinline, noclone))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

static ucontext_t scheduler, fiber;
static void *stale;

FRAME void note_caller(void)
{
    stale = __builtin_return_address(0);
}

FRAME void returned_long_ago(void)
{
    note_caller();
    NO_TAIL_CALL();
}

FRAME void first(void)
{
    void *volatile locals[] = {stale, stale, stale};
    for (;;)
        swapcontext(&fiber, locals[0] ? &scheduler : &fiber);
}

FRAME void run(void)
{
    void *volatile locals[] = {stale, stale, stale};
    for (int i = 0; i < 2 && locals[0]; i++)
        swapcontext(&scheduler, &fiber);
}

int main(void)
{
    static char stack[1 << 16];
    returned_long_ago();
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&fiber, first, 0);
    /* verify looks at an instruction once, and the first switch is to an empty stack. */
    swapcontext(&scheduler, &fiber);
    run();
    return 0;
}
