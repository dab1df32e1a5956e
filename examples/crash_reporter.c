/*
 * Prints the stack when the program crashes, also by overflowing it. Link this file into a program,
 * or build it as a library for LD_PRELOAD:
 *
 *     cc -shared -fPIC crash_reporter.c -o crash_reporter.so $(pkg-config --cflags --libs unspool)
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>
#include <unspool/self.h>

enum {
    MOST_FRAMES = 64,
    HANDLER_STACK_SIZE = 32768
};

static void say(const char *text)
{
    (void)!write(STDERR_FILENO, text, strlen(text));
}

/* As file(+offset), which addr2line can name. dladdr and backtrace_symbols_fd would take a lock. */
static void say_address(void *address)
{
    struct dl_find_object found;
    const struct link_map *file = _dl_find_object(address, &found) ? NULL : found.dlfo_link_map;
    char text[] = "(+0x000000000000)\n";
    uintptr_t offset = (uintptr_t)address - (file ? file->l_addr : 0);
    for (char *digit = strchr(text, ')') - 1; *digit != 'x'; digit--, offset /= 16)
        *digit = "0123456789abcdef"[offset % 16];
    say(!file ? "" : *file->l_name ? file->l_name : program_invocation_name);
    say(text);
}

static void report(int number, siginfo_t *info, void *context)
{
    (void)info;
    void *addresses[MOST_FRAMES];
    int stop;
    int count = usp_backtrace_from(context, addresses, MOST_FRAMES, &stop);
    say("Crashed in:\n");
    for (int i = 0; i < count; i++)
        say_address(addresses[i]);
    say("End of stack: ");
    say(usp_stop_name(stop));
    say("\n");
    (void)raise(number); /* with the default action by now */
}

/* Each further thread needs a stack of its own, for its overflows to be reported. */
__attribute__((constructor)) static void install(void)
{
    static char handler_stack[HANDLER_STACK_SIZE];
    static const int signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    struct sigaction action = {.sa_sigaction = report,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND};
    usp_self_init();
    sigaltstack(&(stack_t){.ss_sp = handler_stack, .ss_size = sizeof handler_stack}, NULL);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        sigaction(signals[i], &action, NULL);
}
