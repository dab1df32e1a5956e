#include "symbol/alias.h"

#include <elf.h>
#include <string.h>

size_t usp_unversioned_length(const char *name)
{
    return strcspn(name, "@");
}

bool usp_alias_is_better(const struct usp_object_symbol *a, const struct usp_object_symbol *b)
{
    if (a->is_function != b->is_function)
        return a->is_function;
    if ((a->binding == STB_LOCAL) != (b->binding == STB_LOCAL))
        return b->binding == STB_LOCAL;
    /* Before weakness, since a C library's public name is often a weak alias of a reserved one. */
    int order = USP_ORDER(strspn(a->name, "_"), strspn(b->name, "_"));
    if (!order)
        order = USP_ORDER(a->binding == STB_WEAK, b->binding == STB_WEAK);
    if (!order)
        order = USP_ORDER(usp_unversioned_length(a->name), usp_unversioned_length(b->name));
    return (order ? order : strcmp(a->name, b->name)) < 0;
}
