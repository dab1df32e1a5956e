/* Preloaded, it keeps libdw from opening any DWARF while the file that GATE names exists. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <unistd.h>

void *dwarf_begin_elf(void *elf, int command, void *group)
{
    while (!truncate(getenv("GATE"), 1)) /* which also shows that it has come this far */
        usleep(10000);
    void *(*begin)(void *, int, void *) = dlsym(RTLD_NEXT, "dwarf_begin_elf");
    return begin(elf, command, group);
}
