#include <unistd.h>

/* Optimised, it never touches the frame pointer, which Java's interpreter needs. */
int Java_Waiting_block(void)
{
    return pause() + 1;
}
