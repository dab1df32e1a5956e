/*
 * The running process unwinds its own threads. For Linux on x86-64 and aarch64, with glibc 2.35 or
 * later.
 *
 * Both walks are async-signal-safe and thread-safe, also where this library was loaded by dlopen.
 * They take no lock, call neither malloc nor dl_iterate_phdr, use no dynamic TLS, and leave errno
 * alone. So they may run inside malloc, dlopen and themselves, and in the child of a fork. They
 * follow dlopen and dlclose unasked.
 *
 * Stack. A walk uses at most USP_BACKTRACE_STACK_SIZE bytes of the caller's. Link with `-z now`,
 * or the loader adds a few kilobytes to the first call.
 *
 * System calls. A walk of known frames on the thread's own stack makes none, but for one on
 * entering a library from dlopen. Otherwise it may call rt_sigprocmask, getpid, gettid, mmap and
 * munmap, never through the C library's functions of those names, and holds back asynchronous
 * signals while it works out new frames.
 *
 * Damage. Whatever the registers and the stack hold, a walk ends with a reason and does not fault,
 * unless they point into memory that another thread is unmapping at that very moment. A thread's
 * own stack must stay readable: put no guard page inside it. If it has no guard page below, a
 * coroutine's stack that adjoins it there must outlive the thread.
 */
#ifndef UNSPOOL_SELF_H
#define UNSPOOL_SELF_H

#include <unspool/unwind.h>

enum {
    USP_BACKTRACE_STACK_SIZE = 2048
};

/*
 * Call it before the first walk, outside a signal handler and outside malloc. Returns 0,
 * USP_ERROR_NO_MEMORY, or USP_ERROR_UNSUPPORTED if the system refuses a call that walks need. Once
 * it has succeeded, it does nothing. Walks without it are as right and as safe, but slower.
 */
USP_PUBLIC int usp_self_init(void);

/*
 * As backtrace(3): stores up to `most` return addresses, starting with this call's, and returns how
 * many. A signal adds its trampoline, and then the PC that it interrupted.
 */
USP_PUBLIC int usp_backtrace(void **addresses, int most);

/*
 * The same, and sets `*stop`, unless that is NULL, to the enum usp_stop that says why the stack
 * ends. USP_STOP_DEPTH_LIMIT means that there are more than `most` frames. usp_stop_name is
 * async-signal-safe too.
 *
 * `context` is a ucontext_t, whose PC is then the first address: a handler's third argument, or one
 * from getcontext or swapcontext. Its stack must stand still. With NULL the walk starts here.
 */
USP_PUBLIC int usp_backtrace_from(const void *context, void **addresses, int most, int *stop);

#endif
