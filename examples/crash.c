/* A program that crashes in its second thread, for docs/guides/crash.md. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static size_t value_length(const char *setting)
{
    /* The bug: a setting may have no '='. */
    return strlen(strchr(setting, '=') + 1);
}

__attribute__((noinline)) static void check_setting(const char *setting)
{
    printf("%s: a value of %zu bytes\n", setting, value_length(setting));
}

static void *load_settings(void *settings)
{
    for (char **setting = settings; *setting; setting++)
        check_setting(*setting);
    return NULL;
}

int main(void)
{
    char *settings[] = {"port=8080", "verbose", NULL};
    pthread_t loader;
    return pthread_create(&loader, NULL, load_settings, settings) || pthread_join(loader, NULL);
}
