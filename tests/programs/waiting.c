/*
 * Blocks threads at the ends of call chains that the tests know, and prints a line. Each thread is
 * named after its first function. Many leave the frames of earlier calls in their dead locals.
 */
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define FRAME static __attribute__((noinline, used))
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static int sockets[2];
static int poller;
static char byte;
static volatile int yes = 1;
static volatile int no;
static volatile size_t room = 16384;

/* Most of libc's wrappers save the frame pointer, so with INLINE the system call is made in place.
 */
static inline __attribute__((always_inline)) long receive(void)
{
    long result = SYS_read;
#if !defined(INLINE)
    result = read(sockets[0], &byte, 1);
#elif defined(__x86_64__)
    __asm__ volatile("syscall" : "+a"(result) : "D"(sockets[0]), "S"(&byte), "d"(1) : "rcx", "r11");
#elif defined(__i386__)
    __asm__ volatile("int $0x80" : "+a"(result) : "b"(sockets[0]), "c"(&byte), "d"(1));
#elif defined(__aarch64__)
    __asm__ volatile("mov x8, %0; mov w0, %w1; mov x1, %2; mov x2, #1; svc #0"
                     :
                     : "r"(result), "r"(sockets[0]), "r"(&byte)
                     : "x0", "x1", "x2", "x8");
#else
    __asm__ volatile("mov r7, %0; mov r0, %1; mov r1, %2; mov r2, #1; svc #0"
                     :
                     : "r"(result), "r"(sockets[0]), "r"(&byte)
                     : "r0", "r1", "r2", "r7");
#endif
    return result;
}

/* The first call makes the function save its link register. */
#define WAIT_IF(condition) KEEP(getpid() && (condition) && receive())

#define CALLER(name, call)                                                                         \
    FRAME void name(void)                                                                          \
    {                                                                                              \
        char locals[600];                                                                          \
        KEEP(locals);                                                                              \
        call;                                                                                      \
        KEEP(__LINE__);                                                                            \
    }

/* Frames of one size, whose locals cover what an earlier call of the same function has left. */
FRAME void fixed(int waits)
{
    char locals[70000];
    KEEP(locals);
    WAIT_IF(waits);
    KEEP(1);
}
CALLER(stale_fixed, fixed(no))
CALLER(plain, (stale_fixed(), fixed(yes)))

FRAME void polls(int choice)
{
    struct epoll_event event;
    for (;; choice++)
        switch (choice) {
        case 0:
            KEEP(getpid());
            break;
        case 1:
            KEEP(getuid());
            break;
        case 2:
            KEEP(getgid());
            break;
        case 3:
            KEEP(epoll_wait(poller, &event, 1, 1000000));
            break;
        case 4:
            KEEP(getppid());
            break;
        case 5:
            KEEP(geteuid());
            break;
        default:
            return;
        }
}
CALLER(switched, polls(no))

FRAME void aligned(int waits)
{
    _Alignas(256) char locals[3000];
    KEEP(locals);
    WAIT_IF(waits);
    KEEP(2);
}
static void (*volatile to_aligned)(int) = aligned;
CALLER(stale_aligned, aligned(no))
CALLER(realigned, (stale_aligned(), to_aligned(yes)))

#define GROWING(name)                                                                              \
    FRAME void name(int waits)                                                                     \
    {                                                                                              \
        KEEP(alloca(waits ? room : room / 64));                                                    \
        WAIT_IF(waits);                                                                            \
        KEEP(__LINE__);                                                                            \
    }

/* Frames of any size. Here the code refutes each stale record. */
GROWING(grown)
CALLER(stale_grown, grown(no))
CALLER(dynamic, (stale_grown(), grown(yes)))

FRAME void both(int waits)
{
    _Alignas(128) char locals[200];
    KEEP(locals);
    KEEP(alloca(room));
    WAIT_IF(waits);
    KEEP(3);
}
CALLER(twofold, both(yes))

/* One indirect call leads to both, so the stale chain is as good as the live one. */
GROWING(pointed_to)
FRAME void stale_pointed(int waits)
{
    char locals[600];
    KEEP(locals);
    pointed_to(waits);
    KEEP(4);
}
static void (*volatile handlers[])(int) = {stale_pointed, pointed_to};
CALLER(dispatch, for (int i = 0; i <= yes; i++) handlers[i](i))

/* So it is where the function has called itself. */
FRAME void again(int depth)
{
    char locals[600];
    KEEP(locals);
    if (depth)
        again(depth - 1);
    KEEP(alloca(room));
    WAIT_IF(depth);
    KEEP(5);
}
CALLER(recursive, again(yes))

/* And where a function that has called it then jumps to it. */
GROWING(jumped_to)
CALLER(stale_jumped, jumped_to(no))
FRAME void jumps(void)
{
    stale_jumped();
    jumped_to(yes);
}
CALLER(tail, jumps())

/* The analysis finds the case that waits before the one that takes room. */
FRAME void cases(int choice)
{
    for (;; choice--)
        switch (choice) {
        case 0:
            WAIT_IF(yes);
            break;
        case 1:
            KEEP(getuid());
            break;
        case 2:
            KEEP(getgid());
            break;
        case 3:
            KEEP(alloca(64));
            break;
        case 4:
            KEEP(getppid());
            break;
        case 5:
            KEEP(geteuid());
            break;
        default:
            return;
        }
}
CALLER(hidden, cases(yes + 4))

FRAME void handler(int number)
{
    WAIT_IF(number);
    KEEP(6);
}
CALLER(signalled, (signal(SIGUSR1, handler), raise(SIGUSR1)))

/* On aarch64 and arm, this wrapper has its return address only in the link register. */
CALLER(leaf, (stale_fixed(), syscall(SYS_read, sockets[0], &byte, 1)))

static const struct chain {
    const char *name;
    void (*first)(void);
} chains[] = {
    {"plain", plain},     {"switched", switched},   {"realigned", realigned}, {"dynamic", dynamic},
    {"twofold", twofold}, {"dispatch", dispatch},   {"recursive", recursive}, {"tail", tail},
    {"hidden", hidden},   {"signalled", signalled}, {"leaf", leaf},
};

FRAME void *begin(void *chain)
{
    ((const struct chain *)chain)->first();
    KEEP(7);
    return NULL;
}

int main(void)
{
    socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
    poller = epoll_create1(0);
    for (size_t i = 0; i < sizeof chains / sizeof *chains; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, begin, (void *)&chains[i]);
        pthread_setname_np(thread, chains[i].name);
    }
    puts("ready");
    fflush(stdout);
    KEEP(alloca(room));
    WAIT_IF(yes);
    return 0;
}
