/* A stub jumps through a slot of the GOT, and the slot's relocation says where that leads. */
#include "symbol/plt.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/search.h"
#include "symbol/demangle.h"
#include "symbol/plt_stubs.h"

#include <gelf.h>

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

static Elf_Data *section_data(const struct usp_object *object, size_t index)
{
    return elf_getdata(elf_getscn(object->elf, index), NULL);
}

static const char *symbol_name(const struct usp_object *object, size_t table, size_t index)
{
    GElf_Sym symbol;
    if (table >= arrlenu(object->sections) ||
        !gelf_getsym(section_data(object, table), (int)index, &symbol))
        return NULL;
    return elf_strptr(object->elf, object->sections[table].link, symbol.st_name);
}

/* Relative relocations come first, and are nearly all of a large library's. */
static int relative_count(const struct usp_object *object, const struct usp_section *section)
{
    uint64_t table;
    uint64_t count;
    bool counted = usp_object_dynamic(object, DT_RELA, &table) &&
                   table == section->addresses.start &&
                   usp_object_dynamic(object, DT_RELACOUNT, &count);
    return counted && count <= INT32_MAX ? (int)count : 0;
}

/* 32-bit files keep the addend in the slot itself. */
static bool read_relocation(const struct usp_object *object, const struct usp_section *section,
                            Elf_Data *data, int index, GElf_Rela *relocation)
{
    GElf_Rel plain;
    if (section->type != SHT_REL)
        return gelf_getrela(data, index, relocation);
    if (!gelf_getrel(data, index, &plain))
        return false;
    struct usp_cursor slot = usp_cursor_over(usp_object_bytes_at(object, plain.r_offset));
    *relocation = (GElf_Rela){plain.r_offset, plain.r_info, usp_read_u32(&slot)};
    return true;
}

static void add_slots(struct usp_plt *plt, const struct usp_section *section)
{
    const struct usp_object *object = plt->object;
    Elf_Data *data = section_data(object, (size_t)(section - object->sections));
    GElf_Rela relocation;
    for (int i = relative_count(object, section);
         read_relocation(object, section, data, i, &relocation); i++) {
        uint32_t type = GELF_R_TYPE(relocation.r_info);
        struct slot slot = {.address = relocation.r_offset};
        if (type == plt->stubs->indirect)
            slot.resolver = usp_without_mode(object->arch, (uint64_t)relocation.r_addend);
        else if (type == plt->stubs->jump_slot || type == plt->stubs->global_data)
            slot.symbol = symbol_name(object, section->link, GELF_R_SYM(relocation.r_info));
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
