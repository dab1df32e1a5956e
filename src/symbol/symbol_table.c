#include "symbol/symbol_table.h"

#include "base/alloc.h"
#include "base/search.h"
#include "symbol/alias.h"
#include "symbol/demangle.h"
#include "symbol/range_map.h"

#include <elf.h>

struct usp_symbol_table {
    struct usp_object_symbol *symbols; /* by address; of those at one address, the longest first */
    const char **readable;             /* for the first symbol of each run of aliases, once hit */
    struct usp_range_map sized;        /* the values index `symbols` */
    struct usp_range_map unsized;      /* counts only where no sized symbol does */
    struct usp_arena names;
};

static int longest_first(const void *a, const void *b)
{
    const struct usp_object_symbol *first = a;
    const struct usp_object_symbol *second = b;
    return USP_ORDER(second->size, first->size);
}

/* The index of the first symbol at a higher address than that at `index`. */
static size_t next_address(const struct usp_object_symbol *symbols, size_t index)
{
    size_t next = index + 1;
    while (next < arrlenu(symbols) && symbols[next].address == symbols[index].address)
        next++;
    return next;
}

/* Stripping removes the local symbols, and then the next symbol may not be the next function. */
static bool names_every_function(const struct usp_object_symbol *symbols)
{
    USP_EACH (symbol, symbols)
        if (symbol->binding == STB_LOCAL && symbol->is_function)
            return true;
    return false;
}

/* How far a symbol without a size can be trusted, if no other symbol comes first. */
static uint64_t reach_of(const struct usp_object *object, uint64_t address, bool complete)
{
    const struct usp_section *section = usp_object_code_section(object, address);
    if (!section)
        return address + 1;
    bool holds_one_function = !strcmp(section->name, ".init") || !strcmp(section->name, ".fini");
    return complete || holds_one_function ? section->addresses.end : address + 1;
}

static void index_symbols(struct usp_symbol_table *table, const struct usp_object *object)
{
    struct usp_object_symbol *symbols = table->symbols;
    size_t count = arrlenu(symbols);
    bool complete = names_every_function(symbols);
    arrsetcap(table->sized.entries, count);
    for (size_t first = 0, next; first < count; first = next) {
        next = next_address(symbols, first);
        if (next - first > 1)
            qsort(symbols + first, next - first, sizeof *symbols, longest_first);
        uint64_t start = symbols[first].address;
        for (size_t i = first; i < next; i++)
            if (i == first || symbols[i].size != symbols[i - 1].size)
                usp_range_map_add(&table->sized, (struct usp_range){start, start + symbols[i].size},
                                  i);
        if (!symbols[first].size) {
            uint64_t reach = reach_of(object, start, complete);
            uint64_t end = next < count ? USP_MIN(reach, symbols[next].address) : reach;
            usp_range_map_add(&table->unsized, (struct usp_range){start, end}, first);
        }
    }
    usp_range_map_finish(&table->sized);
    usp_range_map_finish(&table->unsized);
}

struct usp_symbol_table *usp_symbol_table_create(const struct usp_object *const *files,
                                                 size_t count)
{
    struct usp_symbol_table *table = USP_NEW(struct usp_symbol_table);
    const struct usp_object *with_sections = files[0];
    for (size_t i = 0; i < count; i++) {
        usp_object_symbols(files[i], &table->symbols);
        if (!arrlenu(with_sections->sections))
            with_sections = files[i];
    }
    USP_SORT_BY_START(table->symbols);
    table->readable = usp_zalloc(arrlenu(table->symbols), sizeof *table->readable);
    index_symbols(table, with_sections);
    return table;
}

void usp_symbol_table_destroy(struct usp_symbol_table *table)
{
    if (!table)
        return;
    arrfree(table->symbols);
    free(table->readable);
    usp_range_map_deinit(&table->sized);
    usp_range_map_deinit(&table->unsized);
    usp_arena_deinit(&table->names);
    free(table);
}

static const char *best_alias(const struct usp_object_symbol *symbols, size_t first)
{
    const struct usp_object_symbol *best = &symbols[first];
    size_t next = next_address(symbols, first);
    for (size_t i = first + 1; i < next && symbols[i].size == best->size; i++)
        if (usp_alias_is_better(&symbols[i], best))
            best = &symbols[i];
    return best->name;
}

static const struct usp_range_entry *entry_at(const struct usp_symbol_table *table,
                                              uint64_t address)
{
    return usp_range_map_find(&table->sized, address)
               ?: usp_range_map_find(&table->unsized, address);
}

struct usp_range usp_symbol_table_extent(const struct usp_symbol_table *table, uint64_t address)
{
    const struct usp_range_entry *entry = entry_at(table, address);
    return entry ? entry->range : (struct usp_range){0};
}

const char *usp_symbol_table_find(struct usp_symbol_table *table, uint64_t address)
{
    const struct usp_range_entry *entry = entry_at(table, address);
    if (!entry)
        return NULL;
    const char **name = &table->readable[entry->value];
    if (!*name)
        *name = usp_readable_name(best_alias(table->symbols, entry->value), &table->names);
    return **name ? *name : NULL;
}
