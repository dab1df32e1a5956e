/*
 * libraries MODE SECONDS: runs code that a library has generated, under main, run and the mode's
 * function. With 0 seconds it does one small round.
 */
#define PCRE2_CODE_UNIT_WIDTH 8
#include <ffi.h>
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define FRAME __attribute__((noinline, noclone))

#define AROUND(group) "(?i)\\b(?:(\\w+)\\s+\\1|" group "(?C1)x|[\\p{Lu}é]+\\d{3}|(a|ab|abc)+?z)\\b"

static volatile long sink;
static size_t size = 4000;

FRAME int on_callout(pcre2_callout_block *block, void *data)
{
    sink += (long)block->current_position;
    return data != NULL;
}

FRAME void match(void)
{
    /* A recursive group keeps its return address on the heap, so verify would miss a frame. */
    const char *pattern = size < 100 ? AROUND("\\(") : AROUND("(\\((?:[^()]++|(?2))*\\))");
    static const char words[] = "one two (a(b)c) Three ababcab é ";
    static pcre2_code *code;
    static pcre2_match_data *data;
    static pcre2_match_context *context;
    static char text[4096];
    if (!code) {
        int error;
        size_t offset;
        code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, PCRE2_UTF | PCRE2_UCP,
                             &error, &offset, NULL);
        if (!code || pcre2_jit_compile(code, PCRE2_JIT_COMPLETE))
            abort();
        data = pcre2_match_data_create_from_pattern(code, NULL);
        context = pcre2_match_context_create(NULL);
        pcre2_set_callout(context, on_callout, NULL);
        for (size_t at = 0; at < size; at += sizeof words - 1)
            memcpy(text + at, words, sizeof words - 1);
    }
    sink += pcre2_match(code, (PCRE2_SPTR)text, PCRE2_ZERO_TERMINATED, 0, 0, data, context);
}

FRAME void on_closure(ffi_cif *cif, void *result, void **arguments, void *data)
{
    *(ffi_sarg *)result = *(int *)arguments[0] + (int)cif->nargs + (data != NULL);
}

FRAME void call_closure(void)
{
    static ffi_type *types[] = {&ffi_type_sint};
    static ffi_cif cif;
    static void *code;
    if (!code) {
        ffi_closure *closure = ffi_closure_alloc(sizeof *closure, &code);
        ffi_prep_cif(&cif, FFI_DEFAULT_ABI, 1, &ffi_type_sint, types);
        ffi_prep_closure_loc(closure, &cif, on_closure, NULL, code);
    }
    for (size_t i = 0; i < size; i++)
        sink += ((int (*)(int))code)((int)i);
}

FRAME void run(void (*mode)(void), double seconds)
{
    clock_t end = clock() + (clock_t)(seconds * CLOCKS_PER_SEC);
    do
        mode();
    while (seconds > 0 && clock() < end);
    sink++;
}

int main(int argc, char **argv)
{
    double seconds = atof(argv[argc - 1]);
    size = seconds > 0 ? size : 64;
    run(strcmp(argv[1], "pcre2") ? call_closure : match, seconds);
    return 0;
}
