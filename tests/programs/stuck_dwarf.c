/*
 * Preloaded, it holds up naming while the file that GATE names exists. Naming reaches it when it
 * expands the C library's debug file, which nothing else does.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

void *libdeflate_alloc_decompressor(void)
{
    while (!truncate(getenv("GATE"), 1)) /* which also shows that it has come this far */
        usleep(10000);
    void *(*allocate)(void) = dlsym(RTLD_NEXT, "libdeflate_alloc_decompressor");
    return allocate();
}
