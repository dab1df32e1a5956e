/* Preloaded, it makes two threads write one buffer through memset, which ThreadSanitizer sees. */
#include <pthread.h>
#include <string.h>
#include <unistd.h>

static char shared[64];

static void *fill(void *unused)
{
    memset(shared, 1, sizeof shared);
    return unused;
}

__attribute__((constructor)) static void race(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, fill, NULL);
    usleep(100000); /* ThreadSanitizer can miss two accesses at the very same time. */
    fill(NULL);
    pthread_join(thread, NULL);
}
