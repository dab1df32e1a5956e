/* A stub jumps through a slot of the GOT, and the slot's relocation says where that leads. */
#include "symbol/plt.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/search.h"
#include "symbol/demangle.h"
#include "symbol/plt_stubs.h"

#include <elf.h>

struct slot {
    uint64_t address;
    const char *symbol; /* or NULL, for an IFUNC */
    uint64_t resolver;
    const char *stub_name; /* once hit */
};

struct usp_plt {
    const struct usp_object *object;
    const struct usp_plt_stubs *stubs;
    struct usp_symbol_table *symbols;
    struct usp_range *sections;
    bool slots_read;
    struct slot *slots;
    struct usp_arena names;
};

static const char *const section_names[] = {".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"};

struct usp_plt *usp_plt_create(const struct usp_object *object, struct usp_symbol_table *symbols)
{
    struct usp_plt *plt = USP_NEW(struct usp_plt);
    plt->object = object;
    plt->symbols = symbols;
    plt->stubs = usp_plt_stubs_of(object->arch);
    for (size_t i = 0; plt->stubs && i < USP_COUNT(section_names); i++) {
        const struct usp_section *section = usp_object_section(object, section_names[i]);
        if (section)
            arrput(plt->sections, section->addresses);
    }
    return plt;
}

void usp_plt_destroy(struct usp_plt *plt)
{
    if (!plt)
        return;
    arrfree(plt->sections);
    arrfree(plt->slots);
    usp_arena_deinit(&plt->names);
    free(plt);
}

static const char *symbol_name(const struct usp_object *object, size_t table, uint64_t index)
{
    const struct usp_section *sections = object->sections;
    if (table >= arrlenu(sections) || sections[table].link >= arrlenu(sections))
        return NULL;
    size_t size = object->arch->word_size == 8 ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    struct usp_cursor symbol = usp_cursor_at(sections[table].bytes, index * size);
    struct usp_cursor names =
        usp_cursor_at(sections[sections[table].link].bytes, usp_read_u32(&symbol));
    const char *name = usp_read_string(&names);
    return symbol.failed || names.failed ? NULL : name;
}

/* Relative relocations come first, and are nearly all of a large library's. */
static uint64_t relative_count(const struct usp_object *object, const struct usp_section *section)
{
    uint64_t table;
    uint64_t count;
    bool counted = usp_object_dynamic(object, DT_RELA, &table) &&
                   table == section->addresses.start &&
                   usp_object_dynamic(object, DT_RELACOUNT, &count);
    return counted ? count : 0;
}

/* 32-bit files keep the addend in the slot itself. */
static bool read_relocation(const struct usp_object *object, const struct usp_section *section,
                            struct usp_cursor *cursor, Elf64_Rela *relocation)
{
    size_t word = object->arch->word_size;
    relocation->r_offset = usp_read_unsigned(cursor, word);
    uint64_t info = usp_read_unsigned(cursor, word);
    relocation->r_info = word == 8 ? info : ELF64_R_INFO(ELF32_R_SYM(info), ELF32_R_TYPE(info));
    struct usp_cursor slot = usp_cursor_over(usp_object_bytes_at(object, relocation->r_offset));
    relocation->r_addend =
        (int64_t)usp_read_unsigned(section->type == SHT_REL ? &slot : cursor, word);
    return !cursor->failed;
}

static void add_slots(struct usp_plt *plt, const struct usp_section *section)
{
    const struct usp_object *object = plt->object;
    struct usp_cursor cursor = usp_cursor_over(section->bytes);
    usp_read_array(&cursor, relative_count(object, section), 3 * (size_t)object->arch->word_size);
    for (Elf64_Rela relocation; read_relocation(object, section, &cursor, &relocation);) {
        uint32_t type = ELF64_R_TYPE(relocation.r_info);
        struct slot slot = {.address = relocation.r_offset};
        if (type == plt->stubs->indirect)
            slot.resolver = usp_without_mode(object->arch, (uint64_t)relocation.r_addend);
        else if (type == plt->stubs->jump_slot || type == plt->stubs->global_data)
            slot.symbol = symbol_name(object, section->link, ELF64_R_SYM(relocation.r_info));
        if (slot.symbol || slot.resolver)
            arrput(plt->slots, slot);
    }
}

static void read_slots(struct usp_plt *plt)
{
    static const char *const tables[] = {".rela.dyn", ".rela.plt", ".rela.iplt",
                                         ".rel.dyn",  ".rel.plt",  ".rel.iplt"};
    for (size_t i = 0; i < USP_COUNT(tables); i++) {
        const struct usp_section *section = usp_object_section(plt->object, tables[i]);
        if (section)
            add_slots(plt, section);
    }
    USP_SORT_BY_START(plt->slots);
    plt->slots_read = true;
}

static const char *name_of_slot(struct usp_plt *plt, uint64_t address)
{
    if (!plt->slots_read)
        read_slots(plt);
    struct slot *slot = USP_FLOOR(plt->slots, address);
    if (!slot || slot->address != address)
        return NULL;
    if (!slot->stub_name) {
        const char *target = slot->symbol ? usp_readable_name(slot->symbol, &plt->names)
                                          : usp_symbol_table_find(plt->symbols, slot->resolver);
        if (!target || !*target)
            return NULL;
        USP_AUTO_FREE char *name = usp_format("%s@plt", target);
        slot->stub_name = usp_arena_string(&plt->names, name, strlen(name));
    }
    return slot->stub_name;
}

/* Linkers disagree on the size of a stub and seldom record it, so look back for a start. */
static const char *find_in_section(struct usp_plt *plt, uint64_t section_start, uint64_t offset)
{
    const struct usp_plt_stubs *stubs = plt->stubs;
    for (uint64_t back = offset % stubs->alignment; back < stubs->longest && back <= offset;
         back += stubs->alignment) {
        uint64_t slot = stubs->slot_of(plt->object, section_start + offset - back);
        if (slot)
            return name_of_slot(plt, slot);
    }
    return NULL;
}

const char *usp_plt_find(struct usp_plt *plt, uint64_t address)
{
    USP_EACH (section, plt->sections)
        if (usp_range_holds(*section, address))
            return find_in_section(plt, section->start, address - section->start);
    return NULL;
}
