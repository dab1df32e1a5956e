/* SWAP changes the order of two functions, which take the same room. LONGER makes one longer. */
#define FUNCTION __attribute__((noinline, aligned(64), section(".text.pair")))

static volatile long sum;

void hot(long count);
void idle(long count);

#ifndef SWAP
FUNCTION void hot(long count)
{
    while (count--)
        sum++;
}
#endif

FUNCTION void idle(long count)
{
    while (count--)
        sum--;
#ifdef LONGER
    __asm__ volatile("nop; nop; nop");
#endif
}

#ifdef SWAP
FUNCTION void hot(long count)
{
    while (count--)
        sum++;
}
#endif

FUNCTION __attribute__((used)) static void unmoved(void)
{
}

int main(void)
{
    hot(100000000);
    return 0;
}
