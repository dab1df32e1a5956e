/* Preloaded, this makes a program dump core at its first call of mmap. */
#include <stdlib.h>

void *mmap(void);

void *mmap(void)
{
    abort();
}
