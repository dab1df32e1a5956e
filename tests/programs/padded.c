/* Spins for half a second under the function of plugin.c, in frames that have plain rules. */
#include "plugin.c" /* NOLINT(bugprone-suspicious-include) */

#include <time.h>

__attribute__((noipa)) void work(void)
{
    while (clock() < CLOCKS_PER_SEC / 2)
        for (volatile int i = 0; i < 1000000; i++)
            continue;
}

int main(void)
{
    void (*volatile call)(void (*)(void)) = in_plugin;
    call(work);
    return 0;
}
