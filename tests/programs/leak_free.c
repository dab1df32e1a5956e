/*
 * usage: leak_free alone|first|other
 * For -fsanitize=address. It leaks nothing, but only a busy thread's stack may prove that. The
 * argument says which thread exits.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static volatile int has_allocated;

static void *keep_memory(void *unused)
{
    char *volatile memory = malloc(100);
    for (has_allocated = 1; memory;)
        continue;
    return unused;
}

static void *work_and_exit(void *unused)
{
    for (volatile int i = 0; i < 5000000; i++)
        continue;
    exit(unused != NULL);
}

int main(int argc, char **argv)
{
    const char *mode = argv[argc - 1];
    pthread_t thread;
    if (strcmp(mode, "alone") != 0 && !pthread_create(&thread, NULL, keep_memory, NULL))
        while (!has_allocated)
            continue;
    if (!strcmp(mode, "other") && !pthread_create(&thread, NULL, work_and_exit, NULL))
        pthread_join(thread, NULL);
    work_and_exit(NULL);
}
