/*
 * usage: leak_free [threaded]
 * For -fsanitize=address. It leaks nothing, but only a busy thread's stack may prove that.
 */
#include <pthread.h>
#include <stdlib.h>

static volatile int has_allocated;

static void *keep_memory(void *unused)
{
    char *volatile memory = malloc(100);
    for (has_allocated = 1; memory;)
        continue;
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    if (argv[argc - 1][0] == 't' && !pthread_create(&thread, NULL, keep_memory, NULL))
        while (!has_allocated)
            continue;
    for (volatile int i = 0; i < 5000000; i++)
        continue;
    return 0;
}
