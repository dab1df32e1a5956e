#include "symbol/dwarf/folding.h"

#include "base/prefix.h"
#include "symbol/alias.h"
#include "symbol/demangle.h"
#include "symbol/dwarf/names.h"

enum {
    MOST_PROBES = 32,
    MOST_SEQUENCES = 4096,
    /* A row outside its function counts as more than any distance inside one. */
    MISFIT = 1 << 20,
};

/* Compilers add .cold, .isra.0 or .llvm.1234 to a name, and linkers a version. */
static bool is_symbol_of(const char *symbol, const char *name)
{
    size_t length = name ? strlen(name) : 0;
    return length && !strncmp(symbol, name, length) && strchr(".@", symbol[length]);
}

/* C libraries export __strtol as strtol, __libc_open64 as open, and _IO_new_fopen as fopen. */
static bool is_public_alias_of(const char *symbol, const char *name)
{
    static const char *const prefixes[] = {"__libc_", "__GI_", "_IO_", "__new_", "__old_"};
    symbol += strspn(symbol, "_");
    size_t length = usp_unversioned_length(symbol);
    if (symbol[length]) /* only .symver gives a name in .symtab a version, and it makes an alias */
        return true;
    if (!name || name[0] != '_' || !length)
        return false;
    for (size_t i = 0; i < USP_COUNT(prefixes); i++)
        if (usp_starts_with(name, prefixes[i]))
            return memmem(name, strlen(name), symbol, length);
    const char *stem = name + strspn(name, "_");
    return stem > name + 1 && !strncmp(stem, symbol, length) &&
           (!stem[length] || !strcmp(stem + length, "64"));
}

const char *usp_dwarf_own_symbol(struct usp_dwarf_place function,
                                 const struct usp_symbol_match *match)
{
    struct usp_dwarf_identity identity = usp_dwarf_identify(function);
    /* The bare name of a method or an overload may be another function's symbol. */
    const char *linkage_name = identity.linkage_name ?: "";
    bool is_bare =
        (identity.language ?: function.unit->language) == USP_LANGUAGE_C || !*linkage_name;
    const char *name = is_bare ? identity.name : NULL;
    const struct usp_object_symbol *best = NULL;
    for (size_t i = 0; i < match->alias_count; i++) {
        const struct usp_object_symbol *alias = &match->aliases[i];
        bool is_own = is_symbol_of(alias->name, linkage_name) || is_symbol_of(alias->name, name) ||
                      is_public_alias_of(alias->name, name);
        if (is_own && (!best || usp_alias_is_better(alias, best)))
            best = alias;
    }
    if (!best)
        return NULL;
    struct usp_arena *arena = &function.unit->file->dwarf->arena;
    return (identity.language ?: function.unit->language) == USP_LANGUAGE_ADA
               ? usp_readable_ada_name(best->name, arena)
               : usp_readable_name(best->name, arena);
}

/* An address, and where the source of the innermost function there starts. */
struct probe {
    uint64_t address;
    const char *path; /* or NULL */
    uint64_t line;
};

static struct probe probe_at(struct usp_dwarf_place function, const struct usp_dwarf_body *body,
                             uint64_t address)
{
    uint32_t call = usp_dwarf_call_at(body, address);
    if (call != USP_DWARF_NONE)
        function.offset = body->calls[call].entry;
    struct usp_dwarf_identity identity = usp_dwarf_identify(function);
    struct usp_dwarf_lines *lines = identity.file_unit ? usp_dwarf_lines(identity.file_unit) : NULL;
    const char *path = lines ? usp_dwarf_source_path(&lines->files, identity.file) : NULL;
    return (struct probe){address, path, identity.line};
}

static uint64_t misfit(struct usp_dwarf_lines *lines, const struct usp_dwarf_sequence *sequence,
                       struct probe probe)
{
    if (!usp_range_holds(sequence->addresses, probe.address))
        return MISFIT;
    const struct usp_dwarf_row *row = usp_dwarf_row_at(sequence, probe.address);
    const char *path = usp_dwarf_source_path(&lines->files, row->file);
    bool is_elsewhere = row->line < probe.line || (path && probe.path && strcmp(path, probe.path));
    return is_elsewhere ? MISFIT : USP_MIN(row->line - probe.line, MISFIT);
}

const struct usp_dwarf_sequence *usp_dwarf_own_sequence(struct usp_dwarf_place function,
                                                        const struct usp_dwarf_body *body,
                                                        struct usp_dwarf_lines *lines,
                                                        uint64_t address)
{
    /* None depends on `address`, so that the choice is the same all through the function. */
    const struct usp_range_entry *own =
        usp_range_map_find_first(&function.unit->outline->ranges, address);
    struct probe probes[MOST_PROBES] = {probe_at(function, body, own->range.start),
                                        probe_at(function, body, own->range.end - 1)};
    size_t probe_count = 2;
    for (size_t i = 0; i < body->ranges.count && probe_count < MOST_PROBES; i++)
        if (usp_range_holds(own->range, body->ranges.entries[i].range.start))
            probes[probe_count++] = probe_at(function, body, body->ranges.entries[i].range.start);

    const struct usp_dwarf_sequence *best = NULL;
    uint64_t least = UINT64_MAX;
    size_t tried = 0;
    USP_EACH_RANGE_AT (entry, &lines->ranges, address) {
        if (tried++ == MOST_SEQUENCES)
            break;
        const struct usp_dwarf_sequence *sequence = &lines->sequences[entry->value];
        uint64_t sum = 0;
        for (size_t i = 0; i < probe_count; i++)
            sum += misfit(lines, sequence, probes[i]);
        if (sum <= least) { /* the first in the table is met last */
            least = sum;
            best = sequence;
        }
    }
    return best;
}
