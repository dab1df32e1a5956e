/*
 * usage: own_frames CASE [PLUGIN...]
 * Walks its own stack in many situations, and prints what differs from backtrace(3) or from the
 * calls that it made.
 */
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <unspool/self.h>

#define APART __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")
#define EXPECT(truth) ((truth) ? 0 : (failures++, printf("line %d: %s\n", __LINE__, #truth)))

enum {
    MOST = 2048,
    STACK_SIZE = 1 << 17,
    PAINT = 0xa5
};

static int failures;
static int comparisons;
static char **plugins;

/* The first round works rules out, and the later ones use what it stored. */
APART static void compare(void)
{
    static void *ours[MOST], *theirs[MOST];
    int count = backtrace(theirs, MOST);
    for (int round = 0; round < 3; round++) {
        int stop = 0;
        errno = EDOM;
        int found =
            round % 2 ? usp_backtrace(ours, MOST) : usp_backtrace_from(0, ours, MOST, &stop);
        EXPECT(errno == EDOM);
        EXPECT(round % 2 || stop == USP_STOP_ROOT);
        EXPECT(found == count && !memcmp(ours + 1, theirs + 1, (size_t)(count - 1) * sizeof *ours));
        EXPECT((uintptr_t)ours[0] - (uintptr_t)compare < 4096);
    }
    comparisons++;
}

APART static void recurse(int depth)
{
    volatile char *room = __builtin_alloca((size_t)depth % 7 * 16 + 1);
    *room = 0;
    depth ? recurse(depth - 1) : compare();
    NO_TAIL_CALL();
}

APART static void realigned(int size)
{
    volatile char aligned[64] __attribute__((aligned(128)));
    volatile char *room = __builtin_alloca((size_t)size);
    *room = aligned[0] = 0;
    recurse(3);
    *room = aligned[0];
}

APART static void huge(void)
{
    volatile char room[5 << 20];
    room[0] = 0;
    realigned(room[0] + 40);
    room[1] = 0;
}

static int compare_in_sort(const void *one, const void *other)
{
    compare();
    return *(const char *)one - *(const char *)other;
}

static void shapes(void)
{
    char letters[] = "unspool";
    recurse(1000);
    huge();
    qsort(letters, sizeof letters, 1, compare_in_sort);
}

static void limits(void)
{
    void *all[MOST], *some[MOST];
    int count = usp_backtrace(all, MOST);
    EXPECT(!usp_backtrace(NULL, 9) && !usp_backtrace(some, 0) && !usp_backtrace(some, -1));
    for (int most = 1; most <= count + 1; most++) {
        int stop;
        some[most] = some;
        EXPECT(usp_backtrace_from(NULL, some, most, &stop) == (most < count ? most : count));
        EXPECT(stop == (most < count ? USP_STOP_DEPTH_LIMIT : USP_STOP_ROOT) && some[most] == some);
    }
    compare();
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *))
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(number, &action, NULL);
}

static void use_alternate_stack(void)
{
    sigaltstack(&(stack_t){.ss_sp = malloc(STACK_SIZE), .ss_size = STACK_SIZE}, NULL);
}

static void on_signal(int number, siginfo_t *info, void *context)
{
    void *here[MOST], *there[MOST];
    int stop;
    int count = backtrace(here, MOST);
    int older = usp_backtrace_from(context, there, MOST, &stop);
    EXPECT(stop == USP_STOP_ROOT && older == count - 2); /* less this and the trampoline */
    EXPECT(!memcmp(there, here + 2, (size_t)older * sizeof *here));
    recurse(2);
    if (number == SIGUSR1)
        raise(SIGUSR2);
}

static void signals(void)
{
    handle(SIGUSR1, on_signal);
    handle(SIGUSR2, on_signal);
    raise(SIGUSR1);
    use_alternate_stack();
    raise(SIGUSR1);
}

static void *run_thread(void *unused)
{
    signals();
    recurse(200);
    return unused;
}

static void threads_and_forks(void)
{
    pthread_t thread;
    int status;
    pthread_create(&thread, NULL, run_thread, NULL);
    pthread_join(thread, NULL);
    if (!fork()) {
        shapes();
        exit(failures);
    }
    EXPECT(wait(&status) > 0 && !status);
}

static sigjmp_buf after_fault;
static void *crash[MOST];
static int crash_count, crash_stop;

static void on_fault(int number, siginfo_t *info, void *context)
{
    crash_count = usp_backtrace_from(context, crash, MOST, &crash_stop);
    siglongjmp(after_fault, 1);
}

static void (*volatile target)(void);

APART static void call_target(void)
{
    target();
    NO_TAIL_CALL();
}

/* The crash's frames are `inner` ones, and then call_target's and its callers'. */
APART static void expect_crash_in(void (*function)(void), int inner)
{
    void *here[MOST];
    int count = backtrace(here, MOST);
    target = function;
    if (!sigsetjmp(after_fault, 1))
        call_target();
    EXPECT(crash_stop == USP_STOP_ROOT && crash_count == inner + 1 + count);
    EXPECT((uintptr_t)crash[inner] - (uintptr_t)call_target < 64);
    EXPECT(!memcmp(crash + inner + 2, here + 1, (size_t)(count - 1) * sizeof *here));
    comparisons++;
}

/* With no CFI. It pushes, and stores through a null pointer. */
extern const char bare[], bare_end[];
__asm__(".pushsection .text\n.balign 16\n.globl bare, bare_end\nbare:\n"
#if defined __x86_64__
        "push %rbx\nsub $32, %rsp\nxor %ebx, %ebx\nmov %ebx, (%rbx)\nadd $32, %rsp\npop %rbx\n"
#else
        "stp x19, x30, [sp, -48]!\nmov x19, 0\nstr x19, [x19]\nldp x19, x30, [sp], 48\n"
#endif
        "ret\nbare_end:\n.popsection");

static void crashes(void)
{
    char *generated =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(generated, bare, (size_t)(bare_end - bare));
    __builtin___clear_cache(generated, generated + 4096);
    handle(SIGSEGV, on_fault);
    for (int round = 0; round < 2; round++) {
        expect_crash_in(NULL, 1);
        expect_crash_in((void (*)(void))(uintptr_t)&target, 1);
        expect_crash_in((void (*)(void))(uintptr_t)bare, 1);
        expect_crash_in((void (*)(void))(uintptr_t)generated, 1);
        use_alternate_stack();
    }
}

APART static void smash(void)
{
    void *found[MOST];
    uintptr_t link = (uintptr_t)__builtin_return_address(0);
    volatile uintptr_t *slot = (uintptr_t *)__builtin_frame_address(0) + 1;
    uintptr_t saved = *slot;
    int stop;
    EXPECT((uint32_t)saved == (uint32_t)link);
    const uintptr_t forged[] = {0x4141414141, getauxval(AT_ENTRY), getauxval(AT_ENTRY) + 4};
    for (size_t i = 0; i < sizeof forged / sizeof *forged; i++) {
        *slot = forged[i];
        int count = usp_backtrace_from(NULL, found, MOST, &stop);
        *slot = saved;
        EXPECT(count == 1 && stop == USP_STOP_BAD_RETURN_ADDRESS);
    }
    comparisons++;
}

static ucontext_t outer, inner;
static char *deepest_allowed;

/* It calls nothing else, so the paint shows what a walk has used. */
APART static void run_coroutine(void)
{
    char *sp;
    crash_count = usp_backtrace_from(NULL, crash, MOST, &crash_stop);
    usp_backtrace(crash, MOST);
    usp_backtrace_from(&outer, crash + MOST / 2, MOST / 2, NULL);
#if defined __x86_64__
    __asm__("mov %%rsp, %0" : "=r"(sp));
#else
    __asm__("mov %0, sp" : "=r"(sp));
#endif
    deepest_allowed = sp - USP_BACKTRACE_STACK_SIZE;
}

/* Returns how many bytes the walks took of those that they may. */
static long coroutine_once(void)
{
    char *stack =
        mmap(NULL, STACK_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(stack, PAINT, STACK_SIZE);
    getcontext(&inner);
    inner.uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_SIZE};
    inner.uc_link = &outer;
    makecontext(&inner, run_coroutine, 0);
    swapcontext(&outer, &inner);
    EXPECT(crash_stop == USP_STOP_ROOT && crash_count == 2);
    char *deepest = stack;
    while (*deepest == (char)PAINT)
        deepest++;
    munmap(stack, STACK_SIZE);
    usp_backtrace_from(&inner, crash, MOST, &crash_stop); /* whose stack has gone */
    comparisons++;
    return deepest_allowed + USP_BACKTRACE_STACK_SIZE - deepest;
}

static void coroutines(void)
{
    coroutine_once();
    coroutine_once();
}

static void stack_use(void)
{
    for (int round = 0; round < 2; round++) {
        long used = coroutine_once();
        fprintf(stderr, "%ld bytes\n", used);
        EXPECT(used <= USP_BACKTRACE_STACK_SIZE);
    }
}

/* The plugins differ in their frames, and each takes the place of the last. */
static void libraries(void)
{
    void *last = NULL;
    for (int round = 0; round < 2; round++) {
        for (char **path = plugins; *path; path++) {
            void *plugin = dlopen(*path, RTLD_NOW);
            void *function = dlsym(plugin, "in_plugin");
            EXPECT(!last || function == last);
            last = function;
            ((void (*)(void (*)(void)))function)(compare);
            dlclose(plugin);
        }
    }
}

/* As when cp overwrites a library that is in use. */
static void cut_short(void)
{
    void *function = dlsym(dlopen(plugins[0], RTLD_NOW), "in_plugin");
    EXPECT(!truncate(plugins[0], 0));
    handle(SIGBUS, on_fault);
    expect_crash_in((void (*)(void))function, 1);
    fflush(stdout);
    _exit(failures > 0);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } cases[] = {{"shapes", shapes},       {"limits", limits},
                 {"signals", signals},     {"threads", threads_and_forks},
                 {"crashes", crashes},     {"smashed", smash},
                 {"stack-use", stack_use}, {"coroutines", coroutines},
                 {"libraries", libraries}, {"cut-short", cut_short}};
    plugins = argv + 2;
    backtrace(crash, 1); /* loads libgcc_s */
    EXPECT(getenv("NO_INIT") || !usp_self_init());
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
        if (!strcmp(argv[1], cases[i].name))
            cases[i].run();
    EXPECT(comparisons);
    return failures > 0;
}
