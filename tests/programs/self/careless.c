/*
 * Linked with frames_aarch64.S. Walks from places where the CFI is wrong, as if a signal had struck
 * there in a call from here. The caller must come next, and not be skipped.
 */
#include <execinfo.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include <unspool/self.h>

extern char in_distant_prologue[], in_distant_epilogue[], in_bypass[], in_jumpy_prologue[],
    in_jumpy_epilogue[];

enum {
    MOST = 32,
    FRAME_SIZE = 48
};

void elsewhere(void)
{
}

/* Stands in for the function, so that its caller's frame is real. */
__attribute__((noinline)) static int is_wrong_from(void *pc, int has_frame)
{
    static void *ours[MOST], *theirs[MOST];
    static int stop;
    static ucontext_t context;
    char padding[2 * FRAME_SIZE];
    __asm__ volatile("" : : "r"(padding) : "memory");
    void **record = __builtin_frame_address(0);
    char *cfa = __builtin_dwarf_cfa();
    /* gcc puts the padding at the top of this frame, where it can hold what the prologue has
     * pushed. */
    memcpy(cfa - FRAME_SIZE, record, 2 * sizeof *record);
    context.uc_mcontext.pc = (unsigned long)pc;
    context.uc_mcontext.sp = (unsigned long)cfa - (has_frame ? FRAME_SIZE : 0);
    context.uc_mcontext.regs[29] = (unsigned long)record[0];
    context.uc_mcontext.regs[30] = (unsigned long)record[1];
    int count = usp_backtrace_from(&context, ours, MOST, &stop);
    if (count == backtrace(theirs, MOST) && stop == USP_STOP_ROOT &&
        !memcmp(ours + 1, theirs + 1, (size_t)(count - 1) * sizeof *ours))
        return 0;
    printf("wrong from %+td\n", (char *)pc - in_distant_prologue);
    return 1;
}

int main(void)
{
    return usp_self_init() + is_wrong_from(in_distant_prologue, 1) +
           is_wrong_from(in_distant_epilogue, 0) + is_wrong_from(in_bypass, 0) +
           is_wrong_from(in_jumpy_prologue, 1) + is_wrong_from(in_jumpy_epilogue, 0);
}
