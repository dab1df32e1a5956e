// Inlined functions in namespaces and classes, with and without linkage names.
#include <cstdio>

#define INLINE inline __attribute__((always_inline))

volatile int sink;

namespace outer
{
template <typename T> struct Box {
    INLINE void put(T value)
    {
        sink = value;
    }
};

namespace
{
struct Hidden {
    static INLINE void touch(int value)
    {
        sink = value + 1;
    }
};
} // namespace

__attribute__((noinline)) void work(int value)
{
    Box<int>().put(value);
    Hidden::touch(value);
    auto lambda = [](int twice) __attribute__((noinline))
    {
        Box<long>().put(twice);
    };
    lambda(2 * value);
}
} // namespace outer

int main(int argc, char **)
{
    outer::work(argc);
    std::printf("%p\n", static_cast<void *>(new int));
}
