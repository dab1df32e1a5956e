/* Spins at the end of ever new paths of left() and right(), as deep as its argument says. */
#include <stdlib.h>

static volatile unsigned counter;
static void step(int depth);

static void spin(void)
{
    for (int i = 0; i < 300000; i++)
        counter++;
}

static void left(int depth)
{
    step(depth);
}

static void right(int depth)
{
    step(depth);
}

static void step(int depth)
{
    if (depth > 0)
        (rand() & 256 ? left : right)(depth - 2);
    else
        spin();
}

int main(int argc, char **argv)
{
    for (;;)
        step(atoi(argv[argc - 1]));
}
