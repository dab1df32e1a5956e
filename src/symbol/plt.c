/* A stub jumps through a slot of the GOT, and the slot's relocation says where that leads. */
#include "symbol/plt.h"

#include "base/alloc.h"
#include "base/search.h"
#include "object/imports.h"
#include "symbol/demangle.h"
#include "symbol/plt_stubs.h"

struct slot {
    struct usp_import import; /* which starts with the slot's address */
    const char *stub_name;    /* once hit */
};

static const char *const section_names[] = {".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"};

struct usp_plt {
    const struct usp_object *object;
    struct usp_symbol_table *symbols;
    struct usp_range sections[USP_COUNT(section_names)];
    bool slots_read;
    struct slot *slots;
    struct usp_arena names;
};

struct usp_plt *usp_plt_create(const struct usp_object *object, struct usp_symbol_table *symbols)
{
    struct usp_plt *plt = USP_TRY_NEW(struct usp_plt);
    if (!plt)
        return NULL;
    plt->object = object;
    plt->symbols = symbols;
    for (size_t i = 0; i < USP_COUNT(section_names); i++) {
        const struct usp_section *section = usp_object_section(object, section_names[i]);
        if (section)
            plt->sections[i] = section->addresses;
    }
    return plt;
}

void usp_plt_destroy(struct usp_plt *plt)
{
    if (!plt)
        return;
    arrfree(plt->slots);
    usp_arena_deinit(&plt->names);
    free(plt);
}

static bool add_slot(void *context, const struct usp_import *import)
{
    struct usp_plt *plt = context;
    return USP_TRY_PUT(plt->slots, (struct slot){.import = *import});
}

static struct slot *slot_at(struct usp_plt *plt, uint64_t address)
{
    if (!plt->slots_read) {
        usp_object_imports(plt->object, false, add_slot, plt);
        USP_SORT_BY_START(plt->slots);
        plt->slots_read = !usp_has_failed();
        if (!plt->slots_read)
            arrfree(plt->slots);
    }
    struct slot *slot = USP_FLOOR(plt->slots, address);
    return slot && slot->import.slot == address ? slot : NULL;
}

static const char *name_of_slot(struct usp_plt *plt, struct slot *slot)
{
    if (slot->stub_name)
        return slot->stub_name;
    const struct usp_import *import = &slot->import;
    const char *target =
        import->symbol ? usp_readable_name(import->symbol, &plt->names)
                       : usp_symbol_table_find(plt->symbols,
                                               usp_without_mode(plt->object->arch, import->target));
    USP_AUTO_FREE char *name = target && *target ? usp_try_format("%s@plt", target) : NULL;
    if (name && !usp_has_failed())
        slot->stub_name = usp_arena_string(&plt->names, name, strlen(name));
    return slot->stub_name;
}

/* Linkers disagree on the size of a stub and seldom record it, so look back for a start. */
static const char *find_in_section(struct usp_plt *plt, uint64_t section_start, uint64_t offset)
{
    unsigned alignment = usp_plt_stub_alignment(plt->object->arch);
    for (uint64_t back = offset % alignment; back < USP_LONGEST_PLT_STUB && back <= offset;
         back += alignment) {
        struct usp_plt_stub stub = usp_plt_stub_at(plt->object, section_start + offset - back);
        struct slot *slot = stub.slot ? slot_at(plt, stub.slot) : NULL;
        if (slot)
            return back < stub.size ? name_of_slot(plt, slot) : NULL;
    }
    return NULL;
}

const char *usp_plt_find(struct usp_plt *plt, uint64_t address)
{
    for (const struct usp_range *section = plt->sections;
         section < plt->sections + USP_COUNT(section_names); section++)
        if (usp_range_holds(*section, address))
            return find_in_section(plt, section->start, address - section->start);
    return NULL;
}
