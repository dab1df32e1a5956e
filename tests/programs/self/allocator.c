/*
 * usage: own_allocator LIBUNSPOOL PLUGIN
 * An allocation profiler that has the library from dlopen. It walks inside malloc, also within
 * dlopen and as a new thread's first act, and aborts if a walk allocates, locks or lists libraries.
 */
#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unspool/self.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);

static __typeof__(usp_backtrace_from) *walk;
static _Thread_local volatile int is_walking;
static int walks, whole;

static void sample(void)
{
    void *found[64];
    int stop;
    if (is_walking)
        abort();
    if (!walk)
        return;
    is_walking = 1;
    walk(NULL, found, 64, &stop);
    is_walking = 0;
    walks++;
    whole += stop == USP_STOP_ROOT;
}

void *malloc(size_t size)
{
    sample();
    return __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    sample();
    return __libc_calloc(count, size);
}

int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    if (is_walking)
        abort();
    return ((__typeof__(pthread_mutex_lock) *)dlsym(RTLD_NEXT, __func__))(mutex);
}

int dl_iterate_phdr(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context)
{
    if (is_walking)
        abort();
    return ((__typeof__(dl_iterate_phdr) *)dlsym(RTLD_NEXT, __func__))(visit, context);
}

static void *load(void *path)
{
    sample();
    void *plugin = dlopen(path, RTLD_NOW);
    ((void (*)(void (*)(void)))dlsym(plugin, "in_plugin"))(sample);
    dlclose(plugin);
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    void *library = dlopen(argv[1], RTLD_LAZY);
    if (!library || ((__typeof__(usp_self_init) *)dlsym(library, "usp_self_init"))())
        return 1;
    walk = dlsym(library, "usp_backtrace_from");
    pthread_create(&thread, NULL, load, argv[2]);
    pthread_join(thread, NULL);
    printf("%d %d\n", walks, whole);
}
