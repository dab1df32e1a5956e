#include "symbol/demangle.h"

#include "symbol/alias.h"

#include <setjmp.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* or libiberty.h declares its own */
#include <libiberty/demangle.h>

enum {
    LONGEST_NAME = 64 * 1024,
    CXX_OPTIONS = DMGL_PARAMS | DMGL_ANSI | DMGL_VERBOSE, /* those of c++filt */
    RUST_OPTIONS = DMGL_NO_OPTS,                          /* DMGL_VERBOSE would keep the hashes */
};

struct output {
    jmp_buf too_long;
    size_t length;
    char text[LONGEST_NAME];
};

typedef int demangler(const char *name, int options, demangle_callbackref emit, void *context);

/* Back references let a short name expand exponentially, and only a jump stops a demangler. */
static void append(const char *text, size_t length, void *context)
{
    struct output *output = context;
    if (length > sizeof output->text - output->length)
        longjmp(output->too_long, 1);
    memcpy(output->text + output->length, text, length);
    output->length += length;
}

static const char *run(demangler *demangle, int options, const char *name, struct usp_arena *arena)
{
    struct output output;
    output.length = 0;
    if (setjmp(output.too_long))
        return NULL;
    if (!demangle(name, options, append, &output) || !output.length)
        return NULL;
    return usp_arena_string(arena, output.text, output.length);
}

/* Rust's legacy names are valid C++ ones whose last part is a hash: "17h" and 16 digits. */
static bool may_be_rust(const char *name)
{
    return name[1] == 'R' || strstr(name, "17h");
}

const char *usp_demangle(const char *name, struct usp_arena *arena)
{
    if (name[0] != '_')
        return NULL;
    const char *text =
        may_be_rust(name) ? run(rust_demangle_callback, RUST_OPTIONS, name, arena) : NULL;
    return text ? text : run(cplus_demangle_v3_callback, CXX_OPTIONS, name, arena);
}

const char *usp_readable_name(const char *name, struct usp_arena *arena)
{
    size_t length = usp_unversioned_length(name);
    if (length && name[length])
        name = usp_arena_string(arena, name, length);
    const char *demangled = usp_demangle(name, arena);
    return demangled ? demangled : name;
}
