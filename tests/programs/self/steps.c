/*
 * Linked with --wrap=main, it traps after each instruction of an x86-64 program, and compares
 * usp_backtrace_from with a shadow stack. It prints how many walks were exact, short and
 * neither.
 */
#include <execinfo.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>
#include <unspool/self.h>

enum {
    MOST = 1024,
    TRAP_FLAG = 0x100,
    LONGEST_INSTRUCTION = 15
};

/* The innermost call is at `top`. */
static void *shadow[MOST];
static uintptr_t slots[MOST];
static int top, base;
static volatile long exact, cut_short, wrong, is_done;

static void follow_calls(uintptr_t pc, uintptr_t sp)
{
    static uintptr_t last_pc, last_sp;
    uintptr_t pushed = *(uintptr_t *)sp;
    while (top < base && slots[top] < sp)
        top++;
    if (sp == last_sp - sizeof sp && pushed - last_pc - 1 < LONGEST_INSTRUCTION && pushed != pc) {
        shadow[--top] = (void *)pushed;
        slots[top] = sp;
    }
    last_pc = pc;
    last_sp = sp;
}

static void on_step(int number, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    void *found[MOST];
    int stop;
    registers[REG_EFL] = (registers[REG_EFL] & ~TRAP_FLAG) | (is_done ? 0 : TRAP_FLAG);
    follow_calls((uintptr_t)registers[REG_RIP], (uintptr_t)registers[REG_RSP]);
    int callers = usp_backtrace_from(context, found, MOST, &stop) - 1;
    if (callers > MOST - top ||
        memcmp(found + 1, shadow + top, (size_t)callers * sizeof *found) != 0 ||
        (stop == USP_STOP_ROOT && callers < MOST - top))
        wrong++;
    else if (stop == USP_STOP_ROOT)
        exact++;
    else
        cut_short++;
}

int __real_main(int argc, char **argv);

int __wrap_main(int argc, char **argv)
{
    void *outer[MOST];
    int count = backtrace(outer, MOST) - 1;
    top = base = MOST - count;
    memcpy(shadow + base, outer + 1, (size_t)count * sizeof *outer);
    usp_self_init();
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    __asm__ volatile("int3");
    int status = __real_main(argc, argv);
    is_done = 1;
    fprintf(stderr, "%ld %ld %ld\n", exact, cut_short, wrong);
    return status;
}
