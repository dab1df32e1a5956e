/*
 * usage: stop_in_stub TID COUNT
 * Waits until a thread of a JVM on x86-64 traps at a poll, lets it run COUNT instructions of the
 * stub that it resumes in, and leaves its process stopped. The status is 3 if the stub ends first.
 */
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

enum {
    LARGEST_STUB = 4096,
    PUSHF = 0x9c,
    TRAP_FLAG = 0x100,
};

static pid_t tid;
static struct user_regs_struct registers;

static int await_stop(void)
{
    int status;
    if (waitpid(tid, &status, __WALL) < 0 || ptrace(PTRACE_GETREGS, tid, 0, &registers))
        exit(1);
    return status >> 16 ? 0 : WSTOPSIG(status);
}

/* The stub saves the flags, and must not get back the one that stepping sets. */
static void step(long signal_number)
{
    uint8_t opcode = (uint8_t)ptrace(PTRACE_PEEKTEXT, tid, registers.rip, 0);
    ptrace(PTRACE_SINGLESTEP, tid, 0, signal_number);
    await_stop();
    if (opcode == PUSHF)
        ptrace(PTRACE_POKEDATA, tid, registers.rsp,
               ptrace(PTRACE_PEEKDATA, tid, registers.rsp, 0) & ~TRAP_FLAG);
}

/* After a step over popf, the kernel takes that flag for the program's own. */
static int detach(long signal_number, int status)
{
    registers.eflags &= ~(unsigned long long)TRAP_FLAG;
    ptrace(PTRACE_SETREGS, tid, 0, &registers);
    return ptrace(PTRACE_DETACH, tid, 0, signal_number) ? 1 : status;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    tid = (pid_t)strtol(argv[1], NULL, 10);
    if (ptrace(PTRACE_SEIZE, tid, 0, 0))
        return 1;
    for (long number; (number = await_stop()) != SIGSEGV;)
        ptrace(PTRACE_CONT, tid, 0, number);
    uint64_t loop_sp = registers.rsp;
    for (step(SIGSEGV); registers.rsp != loop_sp;)
        step(0);
    uint64_t stub = registers.rip;
    for (long left = strtol(argv[2], NULL, 10); left > 0;
         left -= registers.rip - stub < LARGEST_STUB) {
        step(0);
        if (registers.rsp == loop_sp)
            return detach(0, 3);
    }
    return detach(SIGSTOP, 0);
}
