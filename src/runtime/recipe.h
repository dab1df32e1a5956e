/*
 * Some runtimes keep their frames off the stack, or move their objects. What identifies such a
 * frame is glimpsed at the instant of the sample, and named later. Freestanding, as BPF takes
 * glimpses.
 */
#pragma once

#include "runtime/cpython/layout.h"
#include "runtime/ruby/layout.h"
#include "runtime/v8/recipe.h"

enum usp_recipe_kind {
    USP_RECIPE_NONE,
    USP_RECIPE_CPYTHON,
    USP_RECIPE_RUBY,
    USP_RECIPE_V8,
};

/* How to glimpse the threads of one process. */
struct usp_recipe {
    uint64_t kind; /* enum usp_recipe_kind */
    union {
        struct usp_cpython_recipe cpython;
        struct usp_ruby_recipe ruby;
        struct usp_v8_recipe v8;
    };
};

enum {
    USP_GLIMPSED_IS_ENTRY = 1 << 0,  /* the outermost frame that one call of the evaluator runs */
    USP_GLIMPSED_IS_NATIVE = 1 << 1, /* a method that is written in C */
    USP_GLIMPSED_FLAG_SHIFT = 56,
    USP_MOST_GLIMPSED = 4096,
};

struct usp_glimpsed {
    uint64_t code; /* the address of what it runs, or 0 if it is not to be shown; then the flags */
    /* A hash of what names that. An address may hold other code by the time that it is read. */
    uint32_t fingerprint;
    uint32_t position;
};

USP_INLINE uint64_t usp_glimpsed_code(const struct usp_glimpsed *frame)
{
    return frame->code % USP_BIT(USP_GLIMPSED_FLAG_SHIFT);
}

USP_INLINE unsigned usp_glimpsed_flags(const struct usp_glimpsed *frame)
{
    return frame->code >> USP_GLIMPSED_FLAG_SHIFT;
}

enum usp_glimpse_end {
    USP_GLIMPSE_NOT_TAKEN,
    USP_GLIMPSE_BROKEN, /* the outer frames were torn, or too many */
    USP_GLIMPSE_WHOLE,
};

struct usp_glimpse {
    const struct usp_glimpsed *frames; /* innermost first */
    size_t count;
    enum usp_glimpse_end end;
};
