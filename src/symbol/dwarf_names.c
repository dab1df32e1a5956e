#include "symbol/dwarf_names.h"

#include "base/alloc.h"
#include "base/search.h"
#include "symbol/demangle.h"

#include <dwarf.h>

enum {
    MOST_REFERENCES = 16,
    MOST_SCOPES = 32
};

struct usp_dwarf_name {
    void *key;
    const char *value;
};

struct child {
    uint64_t position;
    Dwarf_Die die;
};

struct usp_dwarf_children {
    void *key;
    struct child *value;
};

void usp_dwarf_names_deinit(struct usp_dwarf_names *names)
{
    for (size_t i = 0; i < hmlenu(names->children); i++)
        arrfree(names->children[i].value);
    hmfree(names->children);
    hmfree(names->known);
    usp_arena_deinit(&names->text);
}

static bool follow(Dwarf_Die *die, unsigned attribute_name)
{
    Dwarf_Attribute attribute;
    Dwarf_Die target;
    if (!dwarf_formref_die(dwarf_attr(die, attribute_name, &attribute), &target))
        return false;
    *die = target;
    return true;
}

/* The entry that stands inside the function's namespace or class. */
static Dwarf_Die declaration_of(Dwarf_Die die)
{
    for (unsigned i = 0; i < MOST_REFERENCES; i++)
        if (!follow(&die, DW_AT_abstract_origin) && !follow(&die, DW_AT_specification))
            break;
    return die;
}

static struct child *children_of(struct usp_dwarf_names *names, Dwarf_Die *parent)
{
    ptrdiff_t index = hmgeti(names->children, parent->addr);
    if (index >= 0)
        return names->children[index].value;
    struct child *children = NULL;
    Dwarf_Die die;
    for (int done = dwarf_child(parent, &die); !done; done = dwarf_siblingof(&die, &die))
        arrput(children, ((struct child){(uintptr_t)die.addr, die}));
    hmput(names->children, parent->addr, children);
    return children;
}

/* What the entry adds to the names inside it, or NULL. */
static const char *scope_name(Dwarf_Die *scope)
{
    const char *name = dwarf_diename(scope);
    switch (dwarf_tag(scope)) {
    case DW_TAG_namespace:
        return name ? name : "(anonymous namespace)";
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
        return name ? name : "{unnamed type}";
    case DW_TAG_enumeration_type:
    case DW_TAG_module:
    case DW_TAG_subprogram:
        return name;
    default:
        return NULL;
    }
}

static bool is_c(Dwarf_Die *unit)
{
    int language = dwarf_srclang(unit);
    return language == DW_LANG_C89 || language == DW_LANG_C || language == DW_LANG_C99 ||
           language == DW_LANG_C11;
}

static void append(char **text, const char *more)
{
    size_t length = strlen(more);
    if (length)
        memcpy(arraddnptr(*text, length), more, length);
}

/* Entries do not point to their parents, so the way is found downwards from the unit. */
static const char *qualified_name(struct usp_dwarf_names *names, Dwarf_Die *function,
                                  const char *name)
{
    Dwarf_Die declaration = declaration_of(*function);
    Dwarf_Die scope;
    if (!dwarf_diecu(&declaration, &scope, NULL, NULL) || is_c(&scope))
        return name;
    char *text = NULL;
    for (unsigned depth = 0; depth < MOST_SCOPES; depth++) {
        struct child *children = children_of(names, &scope);
        struct child *child = USP_FLOOR(children, (uintptr_t)declaration.addr);
        if (!child || child->die.addr == declaration.addr)
            break;
        scope = child->die;
        const char *part = scope_name(&scope);
        if (part) {
            append(&text, part);
            append(&text, "::");
        }
    }
    if (!text)
        return name;
    append(&text, name);
    name = usp_arena_string(&names->text, text, arrlenu(text));
    arrfree(text);
    return name;
}

static const char *inherited_string(Dwarf_Die *die, unsigned attribute_name)
{
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, attribute_name, &attribute));
}

static const char *make_name(struct usp_dwarf_names *names, Dwarf_Die *function)
{
    const char *linkage_name = inherited_string(function, DW_AT_linkage_name);
    if (!linkage_name)
        linkage_name = inherited_string(function, DW_AT_MIPS_linkage_name);
    const char *demangled = linkage_name ? usp_demangle(linkage_name, &names->text) : NULL;
    if (demangled)
        return demangled;
    /* GCC gives internal functions no linkage name, and in C it is an alias such as __GI_puts. */
    const char *name = dwarf_diename(function);
    return name && *name ? qualified_name(names, function, name) : linkage_name;
}

const char *usp_dwarf_function_name(struct usp_dwarf_names *names, Dwarf_Die *function)
{
    /* All the calls to a function share its origin, so its name is made once. */
    Dwarf_Die origin = *function;
    if (dwarf_tag(function) == DW_TAG_inlined_subroutine)
        follow(&origin, DW_AT_abstract_origin);
    ptrdiff_t index = hmgeti(names->known, origin.addr);
    if (index >= 0)
        return names->known[index].value;
    const char *name = make_name(names, &origin);
    hmput(names->known, origin.addr, name);
    return name;
}
