/* usage: node_host LIBNODE ARGUMENT...; runs for a while, and only then loads Node and starts it.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <time.h>

int main(int argc, char **argv)
{
    while (clock() < CLOCKS_PER_SEC / 10)
        continue;
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL);
    int (*start)(int, char **) = library ? dlsym(library, "_ZN4node5StartEiPPc") : NULL;
    if (start)
        return start(argc - 1, argv + 1);
    fprintf(stderr, "%s\n", dlerror());
    return 1;
}
