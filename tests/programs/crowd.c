/*
 * usage: crowd THREADS [PLUGIN]
 * Starts that many threads, which wait. It prints a line when they are there, and ends when its
 * input does. One more thread, the last, is busy: from the first byte of input on, in the plugin.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile int has_input;

static void *idle(void *unused)
{
    pause();
    return unused;
}

__attribute__((noinline)) static void spin(void)
{
    for (volatile int i = 0; i < 1000000; i++)
        continue;
}

static void *busy(void *plugin)
{
    while (!has_input || !plugin)
        spin();
    void (*in_plugin)(void (*)(void)) = dlsym(dlopen(plugin, RTLD_NOW), "in_plugin");
    for (;;)
        in_plugin(spin);
}

int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    for (int left = atoi(argv[1]); left > 0; left--)
        if (pthread_create(&thread, &small, idle, NULL) != 0)
            return 1;
    pthread_create(&thread, NULL, busy, argc > 2 ? argv[2] : NULL);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        has_input = 1;
    return 0;
}
