#include "self/spare_stack.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STACK_SIZE = 256 << 10,
    MOST_KEPT = 16
};

static _Atomic(uint8_t *) kept[MOST_KEPT];

void usp_switch_stack(void *argument, void (*function)(void *), void *top);

__asm__(".pushsection .text\n"
        ".globl usp_switch_stack\n"
        ".hidden usp_switch_stack\n"
        ".type usp_switch_stack, %function\n"
        ".balign 16\n"
        "usp_switch_stack:\n"
        ".cfi_startproc\n"
#if defined __x86_64__
        "push %rbp\n"
        ".cfi_def_cfa_offset 16\n"
        ".cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp\n"
        ".cfi_def_cfa_register %rbp\n"
        "mov %rdx, %rsp\n"
        "call *%rsi\n"
        "leave\n"
        ".cfi_def_cfa %rsp, 8\n"
        ".cfi_restore %rbp\n"
#elif defined __aarch64__
        "stp x29, x30, [sp, -16]!\n"
        ".cfi_def_cfa_offset 16\n"
        ".cfi_offset x29, -16\n"
        ".cfi_offset x30, -8\n"
        "mov x29, sp\n"
        ".cfi_def_cfa_register x29\n"
        "mov sp, x2\n"
        "blr x1\n"
        "mov sp, x29\n"
        "ldp x29, x30, [sp], 16\n"
        ".cfi_def_cfa sp, 0\n"
        ".cfi_restore x29\n"
        ".cfi_restore x30\n"
#endif
        "ret\n"
        ".cfi_endproc\n"
        ".size usp_switch_stack, . - usp_switch_stack\n"
        ".popsection");

/* Through syscall, since an allocation profiler that replaces mmap would come back here. */
static uint8_t *take_stack(void)
{
    for (size_t i = 0; i < MOST_KEPT; i++) {
        uint8_t *stack = atomic_exchange(&kept[i], NULL);
        if (stack)
            return stack;
    }
    long address = syscall(SYS_mmap, NULL, (size_t)STACK_SIZE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0L);
    return address == -1 ? NULL : (uint8_t *)address;
}

static void give_back(uint8_t *stack)
{
    for (size_t i = 0; i < MOST_KEPT; i++) {
        uint8_t *none = NULL;
        if (atomic_compare_exchange_strong(&kept[i], &none, stack))
            return;
    }
    syscall(SYS_munmap, stack, (size_t)STACK_SIZE);
}

bool usp_keep_spare_stack(void)
{
    uint8_t *stack = take_stack();
    if (stack)
        give_back(stack);
    return stack;
}

/*
 * The kernel tells by SP whether the alternate stack is in use, so a signal would now start over at
 * its top. Those that cannot wait are left alone: blocked, they would kill.
 */
bool usp_call_on_spare_stack(void (*function)(void *), void *argument)
{
    const uint64_t blocked = ~((USP_BIT(SIGSEGV) | USP_BIT(SIGBUS) | USP_BIT(SIGILL) |
                                USP_BIT(SIGFPE) | USP_BIT(SIGTRAP) | USP_BIT(SIGSYS)) >>
                               1);
    uint64_t before = 0;
    int saved_errno = errno;
    bool has_blocked = !syscall(SYS_rt_sigprocmask, SIG_BLOCK, &blocked, &before, sizeof blocked);
    uint8_t *stack = has_blocked ? take_stack() : NULL;
    if (stack) {
        usp_switch_stack(argument, function, stack + STACK_SIZE);
        give_back(stack);
    }
    if (has_blocked)
        syscall(SYS_rt_sigprocmask, SIG_SETMASK, &before, NULL, sizeof before);
    errno = saved_errno;
    return stack;
}
