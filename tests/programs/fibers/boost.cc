// Boost's fibers, continuations, calls on top of a fiber, and coroutines. The argument is a count
// of rounds, or seconds of CPU time for each kind. The chains are those of fibers.c.
#include <boost/context/continuation.hpp>
#include <boost/context/fiber.hpp>
#include <boost/coroutine2/all.hpp>

#include <cstring>
#include <ctime>
#include <functional>

namespace context = boost::context;
#define FRAME extern "C" __attribute__((noipa))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

using Switch = std::function<void()>;
static volatile bool is_done;

FRAME void task(const Switch &yield)
{
    while (!is_done)
        yield();
}

FRAME void schedule(const char *rounds, const Switch &resume)
{
    bool is_timed = std::strchr(rounds, '.');
    std::clock_t end = std::clock() + std::clock_t(std::atof(rounds) * CLOCKS_PER_SEC);
    do
        for (long i = is_timed ? 20000 : std::atol(rounds); i > 0; i--)
            resume();
    while (is_timed && std::clock() < end);
    is_done = true;
    resume();
    is_done = false;
}

static context::fiber make_fiber()
{
    return context::fiber{[](context::fiber &&back) {
        task([&] { back = std::move(back).resume(); });
        return std::move(back);
    }};
}

int main(int, char **argv)
{
    context::fiber fiber = make_fiber();
    schedule(argv[1], [&] { fiber = std::move(fiber).resume(); });

    fiber = make_fiber().resume();
    schedule(argv[1], [&] {
        fiber = std::move(fiber).resume_with([](context::fiber &&back) { return std::move(back); });
    });

    context::continuation other = context::callcc([](context::continuation &&back) {
        task([&] { back = back.resume(); });
        return std::move(back);
    });
    schedule(argv[1], [&] { other = other.resume(); });

    using Coroutine = boost::coroutines2::coroutine<int>;
    Coroutine::pull_type source{[](Coroutine::push_type &sink) { task([&] { sink(1); }); }};
    schedule(argv[1], [&] { source(); });
    NO_TAIL_CALL();
}
