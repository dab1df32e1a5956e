/* Two threads that share nothing make stb_ds maps, in each way that there is. */
#include "base/alloc.h"

#include <pthread.h>

static void *make_maps(void *unused)
{
    struct {
        char *key;
        int value;
    } *by_name = NULL;
    struct {
        int key;
        int value;
    } *by_number = NULL, *looked_up = NULL;
    int key = 1;
    sh_new_arena(by_name);
    hmput(by_number, key, 2);
    (void)hmgeti(looked_up, key);
    hmput(looked_up, key, 2);
    shfree(by_name);
    hmfree(by_number);
    hmfree(looked_up);
    return unused;
}

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, make_maps, NULL);
    make_maps(NULL);
    return pthread_join(thread, NULL);
}
