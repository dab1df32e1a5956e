// Families of functions with the same code, which a linker may fold. Each line of a family's member
// ends in its tag, and each of its names has that tag, so a mixture shows.
#define INLINE inline __attribute__((always_inline))
#define KEEP __attribute__((noinline))

using Word = unsigned long;
extern volatile Word sink;

// clang-format off
#ifndef SECOND_UNIT
volatile Word sink;
Word run_second(Word x);

extern "C" {
static INLINE Word hash_ant(Word x) { sink = x >> 13; return x * 77777; } // ant
static INLINE Word hash_bee(Word x) { sink = x >> 13; return x * 77777; } // bee
KEEP Word longer_name_bee(Word x) { for (int i = 0; i < 200; i++) x = hash_bee(x + i); return x; } // bee
KEEP Word index_ant(Word x) { for (int i = 0; i < 200; i++) x = hash_ant(x + i); return x; } // ant
}

namespace {
struct Hidden {
    static INLINE Word mix_cat(Word x) { sink = x >> 7; return x * 555; } // cat
    static INLINE Word mix_dog(Word x) { sink = x >> 7; return x * 555; } // dog
};
KEEP Word stir_dog(Word x) { for (int i = 0; i < 300; i++) x = Hidden::mix_dog(x + i); return x; } // dog
KEEP Word stir_cat(Word x) { for (int i = 0; i < 300; i++) x = Hidden::mix_cat(x + i); return x; } // cat
} // namespace

struct Key_eel { static INLINE Word step(Word x) { sink = x >> 3; return x * 999; } }; // eel
struct Key_fox { static INLINE Word step(Word x) { sink = x >> 3; return x * 999; } }; // fox
template <class Key> KEEP Word walk(Word x) { for (int i = 0; i < 400; i++) x = Key::step(x + i); return x; }

KEEP Word plain_longer_gnu(Word x) { sink = x * 11; return sink + 5; } // gnu
KEEP Word plain_hen(Word x) { sink = x * 11; return sink + 5; } // hen

extern "C" KEEP Word _parse_header_ibis(Word x) { sink = x * 13; return sink + 9; } // ibis
extern "C" KEEP Word parse(Word x) { sink = x * 13; return sink + 9; } // jay
struct Api_kite { KEEP static Word update(Word x); };
Word Api_kite::update(Word x) { sink = x * 17; return sink + 3; } // kite
extern "C" KEEP Word update(Word x) { sink = x * 17; return sink + 3; } // lark

int main()
{
    sink = _parse_header_ibis(sink) + parse(sink) + Api_kite::update(sink) + update(sink);
    sink = longer_name_bee(sink) + index_ant(sink) + stir_dog(sink) + stir_cat(sink);
    sink = walk<Key_fox>(sink) + walk<Key_eel>(sink) + plain_longer_gnu(sink) + plain_hen(sink);
    return (int)run_second(sink);
}
#else
static INLINE Word hash_owl(Word x) { sink = x >> 13; return x * 77777; } // owl
extern "C" KEEP Word a_owl(Word x) { for (int i = 0; i < 200; i++) x = hash_owl(x + i); return x; } // owl
Word run_second(Word x) { return a_owl(x) + 1; }
#endif
