/*
 * The linker puts these in front of the searches of a runtime's symbols, which would else be nearly
 * all the work of each input. Only a fixture's objects come here, and they never go.
 */
#include "object/symbols.h"

#include "base/alloc.h"

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker dictates the names */

__typeof__(usp_object_symbol_extent) __real_usp_object_symbol_extent,
    __wrap_usp_object_symbol_extent;
__typeof__(usp_object_symbols_starting) __real_usp_object_symbols_starting,
    __wrap_usp_object_symbols_starting;

static struct {
    char *key;
    struct memo {
        bool is_known;
        struct usp_range extent;
        struct usp_object_symbol *symbols;
    } value;
} * memos;

static struct memo *memo_of(const struct usp_object *object, const char *name)
{
    USP_AUTO_FREE char *key = usp_format("%p %s %s", (void *)object, name, object->path);
    if (!memos)
        sh_new_strdup(memos);
    if (shgeti(memos, key) < 0)
        shput(memos, key, (struct memo){0});
    return &shgetp(memos, key)->value;
}

struct usp_range __wrap_usp_object_symbol_extent(const struct usp_object *object, const char *name)
{
    struct memo *memo = memo_of(object, name);
    if (!memo->is_known)
        *memo = (struct memo){true, .extent = __real_usp_object_symbol_extent(object, name)};
    return memo->extent;
}

void __wrap_usp_object_symbols_starting(const struct usp_object *object, const char *prefix,
                                        struct usp_object_symbol **symbols)
{
    struct memo *memo = memo_of(object, prefix);
    if (!memo->is_known)
        __real_usp_object_symbols_starting(object, prefix, &memo->symbols);
    memo->is_known = true;
    USP_EACH (symbol, memo->symbols)
        arrput(*symbols, *symbol);
}
/* NOLINTEND(bugprone-reserved-identifier) */
