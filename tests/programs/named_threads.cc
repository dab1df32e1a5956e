// Two threads with C++ names in their stacks. One has a name that ends in a number.
#include <pthread.h>

static volatile long total;

template <class Number> struct Box {
    __attribute__((noinline)) void operator()(Number count)
    {
        for (Number i = 0; i < count; i++)
            total = total + i;
    }
};

static void *work(void *)
{
    pthread_setname_np(pthread_self(), "my pool 12");
    Box<int>()(100000000);
    return nullptr;
}

int main()
{
    pthread_t thread;
    pthread_create(&thread, nullptr, work, nullptr);
    Box<long>()(100000000);
    return pthread_join(thread, nullptr);
}
