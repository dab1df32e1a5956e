/* Crashes under a frame whose size depends on SVE's vector length. */
#include <arm_sve.h>

#define FRAME __attribute__((noipa, optimize("no-optimize-sibling-calls")))

FRAME void fault(void *pointer)
{
    *(void *volatile *)0 = pointer;
}

FRAME void scalable(void)
{
    svint32_t first = svdup_s32(1), second = svdup_s32(2);
    __asm__ volatile("" : : "r"(&second) : "memory");
    fault(&first);
}

FRAME int main(void)
{
    scalable();
    return 0;
}
