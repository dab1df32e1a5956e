/* Changes its mappings as its standard input says, and answers each line with an address. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *library;
static char *page;

static void *serve(void *predecessor);

static void *obey(const char *verb, const char *word, long number)
{
    int code = PROT_READ | PROT_EXEC;
    if (!strcmp(verb, "load"))
        return dlsym(library = dlopen(word, RTLD_NOW), "entry");
    if (!strcmp(verb, "unload"))
        return dlclose(library) ? library : NULL;
    if (!strcmp(verb, "find"))
        return dlsym(dlopen(*word == '-' ? NULL : "linux-vdso.so.1", RTLD_NOW),
                     word + (*word == '-'));
    if (!strcmp(verb, "map"))
        return page = mmap(NULL, 4096, code, MAP_PRIVATE, open(word, O_RDONLY), number);
    if (!strcmp(verb, "remap"))
        return mmap(page, 4096, code, MAP_PRIVATE | MAP_FIXED, open(word, O_RDONLY), number);
    if (!strcmp(verb, "below")) { /* generated code, with the file's first page under it */
        page = mmap(NULL, 8192, code, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        page = mmap(page, 4096, PROT_READ, MAP_PRIVATE | MAP_FIXED, open(word, O_RDONLY), 0);
        return page + 4096;
    }
    if (!strcmp(verb, "generate"))
        return mmap(NULL, 4096, code, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (!strcmp(verb, "leave")) {
        pthread_create(&(pthread_t){0}, NULL, serve, (void *)pthread_self());
        pthread_exit(NULL);
    }
    return (void *)serve;
}

static void *serve(void *predecessor)
{
    if (predecessor) {
        pthread_join((pthread_t)predecessor, NULL);
        puts("0");
    }
    for (char line[4096]; fflush(stdout), fgets(line, sizeof line, stdin);) {
        const char *verb = strtok(line, " \n");
        const char *word = strtok(NULL, " \n");
        printf("%lu\n", (unsigned long)obey(verb, word, atol(strtok(NULL, " \n") ?: "0")));
    }
    exit(0);
}

int main(void)
{
    serve(NULL);
}
