/* Reads ELF symbol tables (gABI, "Symbol Table"). */
#include "object/symbols.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "object/gnu_hash.h"
#include "object/macho.h"

#include <elf.h>

static size_t symbol_size(const struct usp_object *object)
{
    return object->arch->word_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static Elf64_Sym read_symbol(const struct usp_object *object, struct usp_cursor *cursor)
{
    if (object->arch->word_size == 8) {
        Elf64_Sym wide;
        usp_read_into(cursor, sizeof wide, &wide);
        return wide;
    }
    Elf32_Sym narrow;
    usp_read_into(cursor, sizeof narrow, &narrow);
    return (Elf64_Sym){narrow.st_name,  narrow.st_info,  narrow.st_other,
                       narrow.st_shndx, narrow.st_value, narrow.st_size};
}

static bool is_in_code(const struct usp_object *object, const Elf64_Sym *symbol)
{
    if (symbol->st_shndx == SHN_UNDEF || symbol->st_shndx == SHN_ABS)
        return false;
    if (symbol->st_shndx < SHN_LORESERVE && symbol->st_shndx < arrlenu(object->sections)) {
        const struct usp_section *section = &object->sections[symbol->st_shndx];
        if (section->executable && usp_range_holds(section->addresses, symbol->st_value))
            return true;
        if (ELF64_ST_TYPE(symbol->st_info) == STT_NOTYPE)
            return false;
    }
    /* Tools that add or drop sections do not always renumber those of the dynamic symbols. */
    const struct usp_segment *segment = usp_object_segment(object, symbol->st_value);
    return segment && segment->executable;
}

/* The assembler's own labels, and ARM's and RISC-V's marks between code and data. */
static bool is_internal_label(const char *name)
{
    return name[0] == '$' || (name[0] == '.' && name[1] == 'L');
}

struct table {
    struct usp_cursor entries;
    struct usp_bytes names; /* up to the last terminator */
};

/* Where a table lies, before it is fetched. */
struct place {
    struct usp_bytes entries;
    struct usp_bytes names;
};

static struct table fetch_table(const struct usp_object *object, struct place place)
{
    struct usp_bytes entries = usp_object_fetch(object, place.entries);
    struct usp_bytes names = usp_object_fetch(object, place.names);
    /* With one check here, no name need be paged in until it is wanted. */
    const uint8_t *last_terminator = names.size ? memrchr(names.data, 0, names.size) : NULL;
    names.size = last_terminator ? (size_t)(last_terminator - names.data) : 0;
    return (struct table){usp_cursor_over(entries), names};
}

/* Gives the next symbol that has a name, and returns that; NULL at the end. */
static const char *next_symbol(const struct usp_object *object, struct table *table,
                               Elf64_Sym *entry)
{
    while (usp_cursor_left(&table->entries) >= symbol_size(object)) {
        *entry = read_symbol(object, &table->entries);
        if (entry->st_name && entry->st_name < table->names.size)
            return (const char *)table->names.data + entry->st_name;
    }
    return NULL;
}

static struct usp_object_symbol code_symbol(const struct usp_object *object, const Elf64_Sym *entry,
                                            const char *name)
{
    unsigned type = ELF64_ST_TYPE(entry->st_info);
    return (struct usp_object_symbol){
        .address = usp_without_mode(object->arch, entry->st_value),
        .mode_bit = entry->st_value & object->arch->mode_bit,
        .size = entry->st_size,
        .name = name,
        .binding = ELF64_ST_BIND(entry->st_info),
        .is_function = type == STT_FUNC || type == STT_GNU_IFUNC,
    };
}

static void add_table(const struct usp_object *object, struct table table,
                      struct usp_object_symbol **symbols)
{
    size_t count = usp_cursor_left(&table.entries) / symbol_size(object);
    if (count && !USP_TRY_RESERVE(*symbols, arrlenu(*symbols) + count))
        return;
    Elf64_Sym entry;
    for (const char *name; (name = next_symbol(object, &table, &entry));) {
        unsigned type = ELF64_ST_TYPE(entry.st_info);
        struct usp_object_symbol symbol = code_symbol(object, &entry, name);
        if ((symbol.is_function || type == STT_NOTYPE) && is_in_code(object, &entry) &&
            (symbol.is_function || !is_internal_label(name)))
            USP_TRY_PUT(*symbols, symbol);
    }
}

/* Only the hash tables tell how many dynamic symbols there are. */
static uint64_t dynamic_symbol_count(const struct usp_object *object)
{
    struct usp_cursor cursor = usp_cursor_over(
        usp_object_fetch(object, usp_slice(usp_object_dynamic_bytes(object, DT_HASH),
                                           sizeof(uint32_t), sizeof(uint32_t))));
    uint32_t chain_count = usp_read_u32(&cursor);
    return chain_count ?: usp_gnu_hash_symbol_count(object);
}

/* A file has at most one table of each type. */
static struct place place_of(const struct usp_object *object, uint32_t type)
{
    USP_EACH (section, object->sections)
        if (section->type == type && section->link < arrlenu(object->sections))
            return (struct place){section->bytes, object->sections[section->link].bytes};
    uint64_t names_size;
    if (type != SHT_DYNSYM || !usp_object_dynamic(object, DT_STRSZ, &names_size))
        return (struct place){0};
    uint64_t table_size = dynamic_symbol_count(object) * symbol_size(object);
    return (struct place){usp_slice(usp_object_dynamic_bytes(object, DT_SYMTAB), 0, table_size),
                          usp_slice(usp_object_dynamic_bytes(object, DT_STRTAB), 0, names_size)};
}

static struct table table_of_type(const struct usp_object *object, uint32_t type)
{
    return fetch_table(object, place_of(object, type));
}

void usp_object_symbols(const struct usp_object *object, struct usp_object_symbol **symbols)
{
    if (object->macho)
        return usp_macho_symbols(object, symbols);
    add_table(object, table_of_type(object, SHT_SYMTAB), symbols);
    add_table(object, table_of_type(object, SHT_DYNSYM), symbols);
}

static const char *short_name_at(const struct usp_object *object, struct usp_bytes names,
                                 uint64_t offset)
{
    enum {
        LONGEST_NAME = 512
    };
    struct usp_bytes name = usp_object_fetch(object, usp_slice_up_to(names, offset, LONGEST_NAME));
    return name.size && memchr(name.data, 0, name.size) ? (const char *)name.data : NULL;
}

void usp_object_sample_functions(const struct usp_object *object, size_t most,
                                 struct usp_object_symbol **symbols)
{
    struct place place = place_of(object, SHT_SYMTAB);
    size_t size = symbol_size(object);
    size_t count = place.entries.size / size;
    for (size_t i = 0; i < count && !usp_has_failed(); i += count / most + 1) {
        struct usp_cursor cursor =
            usp_cursor_over(usp_object_fetch(object, usp_slice(place.entries, i * size, size)));
        Elf64_Sym entry = read_symbol(object, &cursor);
        if (ELF64_ST_TYPE(entry.st_info) != STT_FUNC || !entry.st_size ||
            !is_in_code(object, &entry))
            continue;
        struct usp_object_symbol symbol = code_symbol(object, &entry, NULL);
        if (symbol.binding != STB_LOCAL)
            symbol.name = short_name_at(object, place.names, entry.st_name);
        USP_TRY_PUT(*symbols, symbol);
    }
}

void usp_object_mapping_symbols(const struct usp_object *object, struct usp_object_symbol **symbols)
{
    struct table table = table_of_type(object, SHT_SYMTAB);
    Elf64_Sym entry;
    for (const char *name; (name = next_symbol(object, &table, &entry));)
        if (name[0] == '$' && ELF64_ST_TYPE(entry.st_info) == STT_NOTYPE &&
            is_in_code(object, &entry))
            USP_TRY_PUT(*symbols,
                        ((struct usp_object_symbol){.address = entry.st_value, .name = name}));
}

static bool is_definition(const Elf64_Sym *entry)
{
    unsigned type = ELF64_ST_TYPE(entry->st_info);
    return (type == STT_OBJECT || type == STT_FUNC || type == STT_TLS) &&
           entry->st_shndx != SHN_UNDEF;
}

/* The dynamic symbols that may have this name: a chain of the hash table, or without one all. */
static struct place candidates_for(const struct usp_object *object, const char *name)
{
    struct usp_range indexes;
    bool is_hashed = usp_gnu_hash_candidates(object, name, &indexes);
    if (is_hashed && indexes.start == indexes.end)
        return (struct place){0};
    struct place place = place_of(object, SHT_DYNSYM);
    if (is_hashed)
        place.entries = usp_slice(place.entries, indexes.start * symbol_size(object),
                                  (indexes.end - indexes.start) * symbol_size(object));
    return place;
}

/* Moves `place` past the next symbol of that name. It fetches only the names that it compares. */
static bool next_named(const struct usp_object *object, struct place *place, const char *name,
                       Elf64_Sym *entry)
{
    size_t size = strlen(name) + 1;
    while (place->entries.size >= symbol_size(object) && !usp_has_failed()) {
        struct usp_cursor cursor = usp_cursor_over(
            usp_object_fetch(object, usp_slice(place->entries, 0, symbol_size(object))));
        place->entries = usp_bytes_from(place->entries, symbol_size(object));
        *entry = read_symbol(object, &cursor);
        if (entry->st_shndx == SHN_UNDEF)
            continue;
        struct usp_bytes found =
            usp_object_fetch(object, usp_slice(place->names, entry->st_name, size));
        if (found.size && !memcmp(found.data, name, size))
            return true;
    }
    return false;
}

static bool is_defined_in(const struct usp_object *object, struct place place, const char *name)
{
    for (Elf64_Sym entry; next_named(object, &place, name, &entry);)
        if (is_definition(&entry))
            return true;
    return false;
}

bool usp_object_defines(const struct usp_object *object, const char *name, size_t most_size)
{
    if (is_defined_in(object, candidates_for(object, name), name))
        return true;
    struct place all = place_of(object, SHT_SYMTAB);
    struct usp_bytes text = {(const uint8_t *)name, strlen(name)};
    return all.names.size <= most_size &&
           usp_object_search(object, all.names, text, &(size_t){0}) &&
           is_defined_in(object, all, name);
}

size_t usp_object_exports(const struct usp_object *object, const char *name,
                          struct usp_export exports[USP_MOST_EXPORTS])
{
    struct place place = candidates_for(object, name);
    size_t count = 0;
    for (Elf64_Sym entry; count < USP_MOST_EXPORTS && next_named(object, &place, name, &entry);)
        exports[count++] =
            (struct usp_export){entry.st_value, ELF64_ST_TYPE(entry.st_info) == STT_GNU_IFUNC};
    return count;
}

/* Compares `length` bytes, which may include the terminator. */
static void find_named(const struct usp_object *object, const char *wanted, size_t length,
                       struct usp_object_symbol **symbols)
{
    static const uint32_t types[] = {SHT_DYNSYM, SHT_SYMTAB};
    size_t old_count = arrlenu(*symbols);
    for (size_t i = 0; i < USP_COUNT(types) && arrlenu(*symbols) == old_count; i++) {
        struct table table = table_of_type(object, types[i]);
        Elf64_Sym entry;
        for (const char *name; (name = next_symbol(object, &table, &entry));) {
            unsigned type = ELF64_ST_TYPE(entry.st_info);
            if (is_definition(&entry) && !strncmp(name, wanted, length))
                USP_TRY_PUT(*symbols,
                            ((struct usp_object_symbol){.address = entry.st_value,
                                                        .size = entry.st_size,
                                                        .name = name,
                                                        .is_function = type == STT_FUNC}));
        }
    }
}

struct usp_range usp_object_symbol_extent(const struct usp_object *object, const char *name)
{
    struct place place = candidates_for(object, name);
    for (Elf64_Sym entry; next_named(object, &place, name, &entry);)
        if (is_definition(&entry))
            return (struct usp_range){entry.st_value, entry.st_value + entry.st_size};
    struct usp_object_symbol *found = NULL;
    find_named(object, name, strlen(name) + 1, &found);
    struct usp_range extent = {0};
    if (found)
        extent = (struct usp_range){found->address, found->address + found->size};
    arrfree(found);
    return extent;
}

void usp_object_symbols_starting(const struct usp_object *object, const char *prefix,
                                 struct usp_object_symbol **symbols)
{
    find_named(object, prefix, strlen(prefix), symbols);
}
