/* Spins for SECONDS of CPU time under the function of plugin.c, in frames that have plain rules. */
#include "plugin.c"

#include <time.h>

__attribute__((noipa)) void work(void)
{
    while ((double)clock() < SECONDS * CLOCKS_PER_SEC)
        for (volatile int i = 0; i < 1000000; i++)
            continue;
}

int main(void)
{
    void (*volatile call)(void (*)(void)) = in_plugin;
    call(work);
    return 0;
}
