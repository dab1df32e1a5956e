/*
 * usage: step_states OUTPUT PROGRAM
 * Single-steps an x86 program from one breakpoint to the next. It writes its /proc/PID/maps and a
 * NUL, and then for each step: 20 registers in perf's order, 8 bytes of code, a size, and the
 * stack.
 */
#define _GNU_SOURCE
#include <err.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/personality.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_STEPS = 100000,
    BREAKPOINT = 0xcc
};

static char same_on_each_cpu[] =
    "GLIBC_TUNABLES=glibc.cpu.hwcaps=-AVX512F,-AVX512VL,-AVX2,-AVX,-SSE4_2,-SSE4_1,-SSSE3,-ERMS";

static int resume(pid_t pid, enum __ptrace_request how, long signal_number)
{
    int status;
    if (ptrace(how, pid, 0, signal_number) || waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status))
        errx(1, "the program has gone");
    return WSTOPSIG(status) == SIGTRAP ? 0 : WSTOPSIG(status);
}

static void copy_mappings(pid_t pid, FILE *out)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/maps", pid);
    FILE *maps = fopen(path, "r");
    for (int byte; maps && (byte = getc(maps)) != EOF;)
        putc(byte, out);
    putc(0, out);
}

/* Returns false at a breakpoint. */
static int write_state(pid_t pid, FILE *out)
{
    static char stack[16384];
    struct user_regs_struct r;
    ptrace(PTRACE_GETREGS, pid, 0, &r);
    uint64_t code = (uint64_t)ptrace(PTRACE_PEEKTEXT, pid, r.rip, 0);
    ssize_t size = process_vm_readv(pid, &(struct iovec){stack, sizeof stack}, 1,
                                    &(struct iovec){(void *)r.rsp, sizeof stack}, 1, 0);
    uint64_t words[] = {r.rax, r.rbx,
                        r.rcx, r.rdx,
                        r.rsi, r.rdi,
                        r.rbp, r.rsp,
                        r.rip, r.eflags,
                        r.cs,  r.ss,
                        r.r8,  r.r9,
                        r.r10, r.r11,
                        r.r12, r.r13,
                        r.r14, r.r15,
                        code,  size < 0 ? 0 : (uint64_t)size};
    fwrite(words, sizeof words, 1, out);
    fwrite(stack, words[21], 1, out);
    return (code & 0xff) != BREAKPOINT;
}

int main(int argc, char **argv)
{
    FILE *out = argc == 3 ? fopen(argv[1], "we") : NULL;
    if (!out)
        errx(2, "usage: step_states OUTPUT PROGRAM");
    pid_t pid = fork();
    if (!pid) {
        personality(ADDR_NO_RANDOMIZE);
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        execve(argv[2], argv + 2, (char *[]){same_on_each_cpu, NULL});
        _exit(1);
    }
    waitpid(pid, NULL, 0);
    ptrace(PTRACE_SETOPTIONS, pid, 0, PTRACE_O_EXITKILL);
    resume(pid, PTRACE_CONT, 0);
    copy_mappings(pid, out);
    for (int step = 0; step < MOST_STEPS && write_state(pid, out); step++)
        if (resume(pid, PTRACE_SINGLESTEP, 0))
            errx(1, "the program got a signal");
    return fclose(out);
}
