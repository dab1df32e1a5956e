/* A stub jumps through a slot of the GOT, and the slot's relocation says where that leads. */
#include "symbol/plt.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/search.h"
#include "symbol/demangle.h"

#include <gelf.h>

struct machine {
    uint16_t elf_machine;
    uint32_t jump_slot; /* the types of relocation */
    uint32_t global_data;
    uint32_t indirect;
    uint8_t stub_alignment;
    uint8_t longest_stub;
    /* The slot of the stub that starts at `address`, or 0 if none starts there. */
    uint64_t (*slot_of)(const struct usp_object *object, uint64_t address);
};

struct slot {
    uint64_t address;
    const char *symbol; /* or NULL, for an IFUNC */
    uint64_t resolver;
    const char *stub_name; /* once hit */
};

struct usp_plt {
    const struct usp_object *object;
    const struct machine *machine;
    struct usp_symbol_table *symbols;
    struct usp_range *sections;
    bool slots_read;
    struct slot *slots;
    struct usp_arena names;
};

static const char *const section_names[] = {".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"};

static bool accept_bytes(struct usp_cursor *cursor, const char *bytes)
{
    size_t size = strlen(bytes);
    if (usp_cursor_left(cursor) < size || memcmp(cursor->next, bytes, size))
        return false;
    usp_skip(cursor, size);
    return true;
}

static uint64_t slot_of_lazy_relocation(const struct usp_object *object, uint32_t index)
{
    uint64_t table;
    if (!usp_object_dynamic(object, DT_JMPREL, &table))
        return 0;
    struct usp_cursor cursor =
        usp_cursor_at(usp_object_bytes_at(object, table), index * sizeof(Elf64_Rela));
    return usp_read_u64(&cursor);
}

/* x86-64 psABI, "Procedure Linkage Table" and "Intel CET Extension". */
#define X86_ENDBR64 "\xf3\x0f\x1e\xfa"
#define X86_BND "\xf2"
#define X86_PUSH "\x68"
#define X86_JUMP_THROUGH_RIP "\xff\x25"

static uint64_t x86_64_slot_of(const struct usp_object *object, uint64_t address)
{
    struct usp_cursor code = usp_cursor_over(usp_object_bytes_at(object, address));
    /* With IBT, the half of a stub that binds lazily stands apart, and has only an index. */
    if (accept_bytes(&code, X86_ENDBR64) && accept_bytes(&code, X86_PUSH))
        return slot_of_lazy_relocation(object, usp_read_u32(&code));
    accept_bytes(&code, X86_BND);
    if (!accept_bytes(&code, X86_JUMP_THROUGH_RIP))
        return 0;
    uint64_t displacement = (uint64_t)usp_read_signed(&code, sizeof(int32_t));
    return address + usp_cursor_offset(&code) + displacement;
}

static const struct machine machines[] = {
    {EM_X86_64, R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE, 8, 16, x86_64_slot_of},
};

struct usp_plt *usp_plt_create(const struct usp_object *object, struct usp_symbol_table *symbols)
{
    struct usp_plt *plt = USP_NEW(struct usp_plt);
    plt->object = object;
    plt->symbols = symbols;
    for (size_t i = 0; i < USP_COUNT(machines); i++)
        if (machines[i].elf_machine == object->arch->elf_machine)
            plt->machine = &machines[i];
    for (size_t i = 0; plt->machine && i < USP_COUNT(section_names); i++) {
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

static void add_slots(struct usp_plt *plt, const struct usp_section *section)
{
    const struct usp_object *object = plt->object;
    Elf_Data *data = section_data(object, (size_t)(section - object->sections));
    GElf_Rela relocation;
    for (int i = relative_count(object, section); gelf_getrela(data, i, &relocation); i++) {
        uint32_t type = GELF_R_TYPE(relocation.r_info);
        struct slot slot = {.address = relocation.r_offset};
        if (type == plt->machine->indirect)
            slot.resolver = (uint64_t)relocation.r_addend;
        else if (type == plt->machine->jump_slot || type == plt->machine->global_data)
            slot.symbol = symbol_name(object, section->link, GELF_R_SYM(relocation.r_info));
        if (slot.symbol || slot.resolver)
            arrput(plt->slots, slot);
    }
}

static void read_slots(struct usp_plt *plt)
{
    static const char *const tables[] = {".rela.dyn", ".rela.plt", ".rela.iplt"};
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
    const struct machine *machine = plt->machine;
    for (uint64_t back = offset % machine->stub_alignment;
         back < machine->longest_stub && back <= offset; back += machine->stub_alignment) {
        uint64_t slot = machine->slot_of(plt->object, section_start + offset - back);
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
