/*
 * endings KIND: uses of ucontext that leave something misleading on the stack.
 *
 *   link    a fiber returns to its uc_link. Its stack is a local array, and FP leads to main().
 *   exit    the same without a uc_link, so that the process ends
 *   loop    setcontext goes back within one frame, to a context that follows a return address
 */
#include <string.h>
#include <ucontext.h>

#define FRAME __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

FRAME void first(void)
{
    NO_TAIL_CALL();
}

FRAME void finish(int has_link)
{
    char stack[1 << 14];
    ucontext_t scheduler, fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    fiber.uc_link = has_link ? &scheduler : NULL;
    makecontext(&fiber, first, 0);
    swapcontext(&scheduler, &fiber);
    NO_TAIL_CALL();
}

FRAME void *own_return_address(void)
{
    return __builtin_return_address(0);
}

FRAME void *returned_long_ago(void)
{
    void *volatile address = own_return_address();
    return address;
}

FRAME void loop(void)
{
    struct {
        void *volatile stale;
        ucontext_t context;
    } locals = {.stale = returned_long_ago()};
    volatile int rounds = 0;
    getcontext(&locals.context);
    if (!rounds++)
        setcontext(&locals.context);
    NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
    if (!strcmp(argv[argc - 1], "loop"))
        loop();
    else
        finish(!strcmp(argv[argc - 1], "link"));
    return 0;
}
