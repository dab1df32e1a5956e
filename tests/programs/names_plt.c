/* A stub of each kind: lazy, through the GOT (the address is also taken), and to an IFUNC. */
#include <stdio.h>
#include <stdlib.h>

static int implementation(void)
{
    return 0;
}

static int (*resolve(void))(void)
{
    return implementation;
}

__attribute__((ifunc("resolve"), visibility("hidden"))) int chosen(void);

void (*volatile taken)(void *);

int main(void)
{
    taken = free;
    free(getenv("NAMES_UNSET"));
    puts("done");
    return chosen();
}

#ifdef WITH_TLS
_Thread_local int counter;

int count(void)
{
    return counter++;
}
#endif
