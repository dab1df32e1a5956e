// usage: own_stress WALKS PLUGIN PLUGIN
// Walks from SIGPROF in threads that allocate, throw and load libraries. It prints how many walks
// there were, how many reached their thread's first frames, and how many only said so.
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <dlfcn.h>
#include <execinfo.h>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <unistd.h>
#include <unspool/self.h>

constexpr int most = 128;
#ifndef PERIOD_NS
#define PERIOD_NS 15000
#endif

static std::atomic<long> walks, whole, wrong;
static long wanted;
static char **plugins;
static thread_local void *first_frames[most];
static thread_local int first_count;
static thread_local timer_t timer;

static void judge(const void *context)
{
    void *found[most];
    int stop;
    int count = usp_backtrace_from(context, found, most, &stop);
    int callers = first_count - 1;
    bool is_whole = count > callers &&
                    !memcmp(found + count - callers, first_frames + 1, callers * sizeof *found);
    walks.fetch_add(1, std::memory_order_relaxed);
    if (stop == USP_STOP_ROOT)
        (is_whole ? whole : wrong).fetch_add(1, std::memory_order_relaxed);
}

// Each tick is set after the last, so that a slow machine still gets its work done.
static void set_next_tick()
{
    const itimerspec once = {{0, 0}, {0, PERIOD_NS}};
    if (walks.load(std::memory_order_relaxed) < wanted)
        timer_settime(timer, 0, &once, nullptr);
}

static void on_tick(int, siginfo_t *, void *context)
{
#ifdef __SANITIZE_THREAD__
    context = nullptr; // which holds signals back, so their contexts are stale
#endif
    judge(context);
    judge(nullptr);
    set_next_tick();
}

static void allocate()
{
    std::map<int, std::string> texts;
    for (int i = 0; i < 200; i++)
        texts[i * 37 % 101] += std::string(i * 9, 'x');
}

static void throw_and_catch()
{
    try {
        (void)std::stoi("no number");
    } catch (const std::invalid_argument &) {
    }
}

static void load()
{
    for (int i = 0; i < 2; i++) {
#ifdef __SANITIZE_THREAD__
        static std::mutex loader; // which cannot see the loader's own lock
        const std::lock_guard<std::mutex> guard(loader);
#endif
        void *plugin = dlopen(plugins[i], RTLD_NOW);
        reinterpret_cast<void (*)(void (*)())>(dlsym(plugin, "in_plugin"))(allocate);
        dlclose(plugin);
    }
}

__attribute__((noinline)) static void repeat(void (*work)())
{
    first_count = backtrace(first_frames, most);
#ifdef __SANITIZE_THREAD__
    memmove(first_frames, first_frames + 1, --first_count * sizeof *first_frames); // its wrapper
#endif
    sigevent event = {};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGPROF;
    event._sigev_un._tid = gettid();
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    set_next_tick();
    while (walks.load(std::memory_order_relaxed) < wanted)
        work();
    signal(SIGPROF, SIG_IGN);
    timer_delete(timer);
}

int main(int, char **argv)
{
    wanted = atol(argv[1]);
    plugins = argv + 2;
    struct sigaction action = {};
    action.sa_sigaction = on_tick;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigaction(SIGPROF, &action, nullptr);
    usp_self_init();
    std::thread threads[] = {std::thread(repeat, allocate), std::thread(repeat, throw_and_catch),
                             std::thread(repeat, load), std::thread(repeat, load)};
    for (std::thread &thread : threads)
        thread.join();
    printf("%ld %ld %ld\n", walks.load(), whole.load(), wrong.load());
}
