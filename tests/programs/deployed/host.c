/*
 * usage: host (python | ruby) CODE [LIBRARY]
 * A program that embeds a runtime: the library that it opens, or else the one that it is linked to.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef LINKED
/* In a program that is not position-independent, these two are copied out of the library. */
extern char _PyRuntime[], PyCode_Type[];
const char *volatile copied[2];
void Py_Initialize(void);
int PyRun_SimpleString(const char *code);

int main(int count, char **arguments)
{
    copied[0] = _PyRuntime;
    copied[1] = PyCode_Type;
    Py_Initialize();
    return count < 3 || PyRun_SimpleString(arguments[2]);
}
#else
static void *library;

static void *find(const char *name)
{
    void *function = library ? dlsym(library, name) : NULL;
    if (!function) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    return function;
}

int main(int count, char **arguments)
{
    library = count > 3 ? dlopen(arguments[3], RTLD_NOW | RTLD_GLOBAL) : NULL;
    if (!strcmp(arguments[1], "python")) {
        ((void (*)(void))find("Py_Initialize"))();
        return ((int (*)(const char *))find("PyRun_SimpleString"))(arguments[2]);
    }
    char *options[] = {"ruby", "--disable-gems", "-I.", "-e", arguments[2], NULL};
    ((void (*)(void *))find("ruby_init_stack"))(options);
    ((void (*)(void))find("ruby_init"))();
    void *program = ((void *(*)(int, char **))find("ruby_options"))(5, options);
    return ((int (*)(void *))find("ruby_run_node"))(program);
}
#endif
