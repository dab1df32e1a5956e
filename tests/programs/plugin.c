/* A library for chain.c to load. PADDING gives each build of it another frame. */
#ifndef PADDING
#define PADDING 8
#endif

void in_plugin(void (*work)(void))
{
    volatile char padding[PADDING];
    padding[0] = 0;
    work();
    padding[1] = padding[0];
}
