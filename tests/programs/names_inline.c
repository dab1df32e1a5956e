/* Nested inlined calls, a cold part, a static function, and a function that the linker may drop. */
#include <stdio.h>
#include <stdlib.h>

#define INLINE static inline __attribute__((always_inline))

volatile int sink;

INLINE void innermost(int value)
{
    sink = value * 3;
}

INLINE void middle(int count)
{
    for (int i = 0; i < count; i++)
        innermost(i);
    if (sink == 12345) {
        innermost(count);
        abort();
    }
}

__attribute__((noinline)) static void local_function(int count)
{
    middle(count);
    puts("done");
}

void unused_function(void);
void unused_function(void)
{
    innermost(1);
#ifdef HUGE_UNUSED
    /* Long enough that, moved to address 0, it lies over all the code that stays. */
#define TIMES_4(statement) statement statement statement statement
    TIMES_4(TIMES_4(TIMES_4(TIMES_4(TIMES_4(innermost(2);)))))
#endif
}

int other_unit(int value);

int main(int argc, char **argv)
{
    (void)argv;
    local_function(other_unit(argc));
    middle(argc);
    return 0;
}
