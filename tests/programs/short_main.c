/* With an argument, it calls through a pointer to data. */
#include <stdio.h>
#include <stdlib.h>

static char data[64];

__attribute__((noipa)) int call(int (*function)(void))
{
    return function() | 1;
}

int main(int argc, char **argv)
{
    (void)argv;
    printf("%d\n", argc);
    return call(argc > 1 ? (int (*)(void))(void *)data : rand) == 0;
}
