/*
 * With LIBRARY, a file that has a thread-local variable. Without, a program that has a thread call
 * that file's tell(): the one that it is linked to, or the one that its argument names.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#ifdef LIBRARY
extern char __ehdr_start[];
__thread char before[PADDING] = {1};
__thread long variable;

/* Prints the load bias, the thread pointer and the variable's address, and waits. */
void *tell(void *argument)
{
    printf("%p %p %p\n", (void *)__ehdr_start, __builtin_thread_pointer(), (void *)&variable);
    fflush(stdout);
    pause();
    return argument;
}
#else
void *tell(void *argument) __attribute__((weak));

int main(int count, char **arguments)
{
    void *start = count > 1 ? dlsym(dlopen(arguments[1], RTLD_NOW), "tell") : tell;
    pthread_t thread;
    return !start || pthread_create(&thread, NULL, start, NULL) || pthread_join(thread, NULL);
}
#endif
