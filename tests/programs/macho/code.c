/* Frames of every shape, in code that needs nothing of macOS. Only `outside` is not here. */
#define APART __attribute__((noinline))

long outside(long value);
long unrecorded_leaf(long value);
long unrecorded_caller(long value);
long described_by_dwarf(long value);

APART long leaf(long x)
{
    return x * 31 + (x >> 3);
}

APART static long hidden(long x)
{
    return leaf(x) ^ leaf(x + 1);
}

APART long saves_two(long a, long b)
{
    return leaf(a) * b + a;
}

APART long saves_all(long a, long b, long c, long d, long e, long f)
{
    long g = leaf(a) + b, h = leaf(b) + c, i = leaf(c) + d, j = leaf(d) + e;
    return leaf(e) * a + b * g + c * h + d * i + e * j + f;
}

APART long spills(long x)
{
    volatile long words[40];
    for (int i = 0; i < 40; i += 7)
        words[i] = x + i;
    return words[14];
}

APART long large(long x)
{
    volatile long words[5000];
    words[x & 1023] = x;
    return leaf(x) + words[x & 1023];
}

APART long dynamic(long x)
{
    volatile long *words = __builtin_alloca(8 * (unsigned long)(x & 15) + 8);
    *words = hidden(x);
    return *words + leaf(x);
}

APART long aligned(long x)
{
    volatile long word __attribute__((aligned(128))) = x;
    return leaf(word) + word;
}

APART long many(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j)
{
    return a + b + c + d + e + f + g + leaf(h) + i * j;
}

APART long passes_many(long x)
{
    return many(x, 2, x, 4, x, 6, x, 8, leaf(x), 10) + 1;
}

APART long returns_early(long x)
{
    return x % 3 ? x : saves_two(x, x) + leaf(x);
}

APART long jumps_away(long x)
{
    return x & 1 ? leaf(hidden(x)) : spills(x);
}

APART long floats(long x)
{
    double kept = (double)x * 1.5;
    return (long)((double)leaf(x) * kept + (double)leaf(x + 1) * (kept + 2));
}

APART long recurses(long depth)
{
    return depth < 2 ? depth : recurses(depth - 1) * 3 + recurses(depth - 2);
}

APART long switches(long which, long x)
{
    switch (which % 14) {
    case 0:
        return saves_all(x, 2, 3, x, 5, 6) + 1;
    case 1:
        return large(x) + 2;
    case 2:
        return dynamic(x) + 3;
    case 3:
        return aligned(x) + 4;
    case 4:
        return passes_many(x) + 5;
    case 5:
        return returns_early(x) + 6;
    case 6:
        return jumps_away(x) + 7;
    case 7:
        return floats(x) + 8;
    case 8:
        return recurses(4) + 9;
    case 9:
        return outside(x) + 10;
    case 10:
        return unrecorded_leaf(x) + 11;
    case 11:
        return unrecorded_caller(x) + 12;
    case 12:
        return described_by_dwarf(x) + 13;
    default:
        return x;
    }
}

long start(long rounds)
{
    long sum = 0;
    for (long i = 0; i < rounds; i++)
        sum += switches(i, i / 14) & 0xffff;
    return sum;
}
