#include "symbol/dwarf/names.h"

#include "symbol/demangle.h"
#include "symbol/dwarf/outline.h"

enum {
    MOST_REFERENCES = 16,
    MOST_SCOPES = 32
};

struct usp_dwarf_identity usp_dwarf_identify(struct usp_dwarf_place function)
{
    struct usp_dwarf_identity identity = {0};
    struct usp_dwarf_entry entry;
    for (unsigned i = 0; i < MOST_REFERENCES && usp_dwarf_read_entry(function, &entry); i++) {
        struct usp_dwarf_unit *unit = function.unit;
        identity.declaration = function;
        identity.language = unit->language ?: identity.language;
        if (!identity.name)
            identity.name = usp_dwarf_string(unit, usp_dwarf_value(&entry, USP_AT_NAME));
        if (!identity.linkage_name)
            identity.linkage_name =
                usp_dwarf_string(unit, usp_dwarf_value(&entry, USP_AT_LINKAGE_NAME));
        if (!identity.file_unit && entry.classes[USP_AT_DECL_FILE]) {
            identity.file_unit = unit->skeleton;
            identity.file = usp_dwarf_constant(&entry, USP_AT_DECL_FILE, UINT64_MAX);
        }
        identity.line = identity.line ?: usp_dwarf_constant(&entry, USP_AT_DECL_LINE, 0);
        function = usp_dwarf_follow(unit, usp_dwarf_value(&entry, USP_AT_ORIGIN));
    }
    return identity;
}

/* What a scope adds to the names inside it, or NULL. */
static const char *scope_name(struct usp_dwarf_place scope)
{
    struct usp_dwarf_entry entry;
    if (!usp_dwarf_read_entry(scope, &entry))
        return NULL;
    uint8_t role = entry.abbreviation->role;
    return usp_dwarf_identify(scope).name
               ?: role == USP_DWARF_NAMESPACE ? "(anonymous namespace)"
              : role == USP_DWARF_CLASS       ? "{unnamed type}"
                                              : NULL;
}

static const char *qualified_name(const struct usp_dwarf_identity *identity,
                                  struct usp_arena *arena)
{
    struct usp_dwarf_unit *unit = identity->declaration.unit;
    const struct usp_dwarf_outline *outline = usp_dwarf_outline(unit);
    const struct usp_dwarf_scope *scope =
        outline ? usp_dwarf_scope_of(outline, identity->declaration.offset) : NULL;
    const char *parts[MOST_SCOPES];
    size_t count = 0;
    size_t size = strlen(identity->name) + 1;
    for (; scope && count < MOST_SCOPES;
         scope = scope->outer == USP_DWARF_NONE ? NULL : &outline->scopes[scope->outer]) {
        parts[count] = scope_name((struct usp_dwarf_place){unit, (uint32_t)scope->entry});
        if (parts[count])
            size += strlen(parts[count++]) + 2;
    }
    char *text = count && size <= USP_LONGEST_NAME ? usp_arena_alloc(arena, size) : NULL;
    if (!text)
        return identity->name;
    char *end = text;
    while (count)
        end = stpcpy(stpcpy(end, parts[--count]), "::");
    stpcpy(end, identity->name);
    return text;
}

static const char *remember(struct usp_map *known, const void *key, const char *name)
{
    return usp_map_put(known, (uintptr_t)key, (uintptr_t)name) ? name : NULL;
}

static const char *make_name(struct usp_map *known, struct usp_dwarf_place function,
                             enum usp_language language)
{
    struct usp_arena *arena = &function.unit->file->dwarf->arena;
    struct usp_dwarf_identity identity = usp_dwarf_identify(function);
    const char *linkage_name = identity.linkage_name;
    language = identity.language ?: language;
    if (language == USP_LANGUAGE_ADA && (linkage_name || identity.name))
        return usp_readable_ada_name(linkage_name ?: identity.name, arena);
    if (linkage_name) {
        /* Each unit has its own entry for a function of a header, and all share the string. */
        const uint64_t *earlier = usp_map_find(known, (uintptr_t)linkage_name);
        const char *demangled =
            earlier ? (const char *)(uintptr_t)*earlier
                    : remember(known, linkage_name, usp_demangle(linkage_name, arena));
        if (demangled)
            return demangled;
    }
    /* GCC gives internal functions no linkage name, and in C it is an alias such as __GI_puts. */
    if (!identity.name || !*identity.name)
        return linkage_name;
    return language == USP_LANGUAGE_C ? identity.name : qualified_name(&identity, arena);
}

const char *usp_dwarf_function_name(struct usp_map *known, struct usp_dwarf_place function,
                                    enum usp_language language)
{
    if (!function.unit)
        return NULL;
    /* By where the entry is in memory, since offsets repeat from one file to another. */
    const void *key = usp_dwarf_cursor(function).next;
    const uint64_t *earlier = usp_map_find(known, (uintptr_t)key);
    return earlier ? (const char *)(uintptr_t)*earlier
                   : remember(known, key, make_name(known, function, language));
}
