/* Built three times: with PART as "one.c" and "two.c", and as the main file. */
#ifdef PART
static volatile unsigned sink;

#line 1 PART
static __attribute__((noinline)) void work(unsigned turns)
{
    for (unsigned i = 0; i < turns; i++)
        sink = sink * 3 + i;
#line 1 "shared.inc"
    for (unsigned i = 0; i < turns; i++)
        sink = sink * 5 + i;
}

#line 20 PART
void ENTRY(unsigned turns)
{
    work(turns);
    sink++;
}
#else
#include <time.h>

void one(unsigned turns);
void two(unsigned turns);

int main(void)
{
    while (clock() < CLOCKS_PER_SEC / 2) {
        one(300000);
        two(200000);
    }
}
#endif
