/* See the gABI, "Relocation", and each architecture's psABI. */
#include "object/imports.h"

#include "base/cursor.h"

#include <elf.h>

struct types {
    const struct usp_arch *arch;
    uint32_t jump_slot;
    uint32_t global_data;
    uint32_t indirect;
    uint32_t relative;
};

static const struct types all_types[] = {
    {&usp_arch_x86_64, R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE,
     R_X86_64_RELATIVE},
    {&usp_arch_i386, R_386_JMP_SLOT, R_386_GLOB_DAT, R_386_IRELATIVE, R_386_RELATIVE},
    {&usp_arch_aarch64, R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_IRELATIVE,
     R_AARCH64_RELATIVE},
    {&usp_arch_arm, R_ARM_JUMP_SLOT, R_ARM_GLOB_DAT, R_ARM_IRELATIVE, R_ARM_RELATIVE},
};

struct reader {
    const struct usp_object *object;
    const struct types *types;
    bool has_addends; /* 32-bit files keep the addend in the slot itself */
    struct usp_bytes symbols;
    struct usp_bytes names;
    usp_import_visitor *visit;
    void *context;
};

static uint64_t fetch_u32(const struct usp_object *object, struct usp_bytes bytes, uint64_t offset)
{
    return usp_unsigned_at(usp_object_fetch(object, usp_slice(bytes, offset, sizeof(uint32_t))), 0,
                           sizeof(uint32_t));
}

static const char *symbol_name(const struct reader *reader, uint64_t index)
{
    size_t size = reader->has_addends ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    struct usp_cursor name =
        usp_cursor_at(reader->names, fetch_u32(reader->object, reader->symbols, index * size));
    const char *text = usp_read_string(&name);
    return *text ? text : NULL;
}

static bool read_table(const struct reader *reader, struct usp_bytes table, bool wants_relative)
{
    const struct types *types = reader->types;
    unsigned word = reader->object->arch->word_size;
    for (struct usp_cursor cursor = usp_cursor_over(usp_object_fetch(reader->object, table));
         usp_cursor_left(&cursor);) {
        struct usp_import import = {.slot = usp_read_unsigned(&cursor, word)};
        uint64_t info = usp_read_unsigned(&cursor, word);
        uint64_t addend = reader->has_addends ? usp_read_u64(&cursor) : 0;
        uint32_t type = reader->has_addends ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info);
        if (cursor.failed || (type == types->relative) != wants_relative)
            continue;
        import.is_indirect = type == types->indirect;
        if (import.is_indirect || wants_relative)
            import.target = reader->has_addends
                                ? addend
                                : fetch_u32(reader->object,
                                            usp_object_bytes_at(reader->object, import.slot), 0);
        else if (type == types->jump_slot || type == types->global_data)
            import.symbol =
                symbol_name(reader, reader->has_addends ? ELF64_R_SYM(info) : ELF32_R_SYM(info));
        if ((import.symbol || import.target) && !reader->visit(reader->context, &import))
            return false;
    }
    return true;
}

static uint64_t dynamic_or_zero(const struct usp_object *object, int64_t tag)
{
    uint64_t value;
    return usp_object_dynamic(object, tag, &value) ? value : 0;
}

static struct usp_bytes dynamic_table(const struct usp_object *object, int64_t tag,
                                      int64_t size_tag)
{
    return usp_slice_up_to(usp_object_dynamic_bytes(object, tag), 0,
                           dynamic_or_zero(object, size_tag));
}

/* A static program has no dynamic entries, and linkers differ in where its IFUNCs go. */
static void read_sections(const struct reader *reader)
{
    static const char *const names[] = {".rela.plt", ".rela.iplt", ".rela.dyn",
                                        ".rel.plt",  ".rel.iplt",  ".rel.dyn"};
    for (size_t i = 0; i < USP_COUNT(names); i++) {
        const struct usp_section *section = usp_object_section(reader->object, names[i]);
        if (section && section->type == (reader->has_addends ? SHT_RELA : SHT_REL) &&
            !read_table(reader, section->bytes, false))
            return;
    }
}

void usp_object_imports(const struct usp_object *object, bool with_relative,
                        usp_import_visitor *visit, void *context)
{
    bool is_wide = object->arch->word_size == sizeof(uint64_t);
    struct reader reader = {
        .object = object,
        .has_addends = is_wide,
        .symbols = usp_object_dynamic_bytes(object, DT_SYMTAB),
        .names = usp_object_fetch(object, dynamic_table(object, DT_STRTAB, DT_STRSZ)),
        .visit = visit,
        .context = context};
    for (size_t i = 0; i < USP_COUNT(all_types); i++)
        if (all_types[i].arch == object->arch)
            reader.types = &all_types[i];
    if (!reader.types || object->macho)
        return;
    struct usp_bytes calls = dynamic_table(object, DT_JMPREL, DT_PLTRELSZ);
    struct usp_bytes others = is_wide ? dynamic_table(object, DT_RELA, DT_RELASZ)
                                      : dynamic_table(object, DT_REL, DT_RELSZ);
    if (!calls.size && !others.size)
        return read_sections(&reader);
    struct usp_cursor rest = usp_cursor_over(others);
    usp_read_array(&rest, dynamic_or_zero(object, is_wide ? DT_RELACOUNT : DT_RELCOUNT),
                   is_wide ? sizeof(Elf64_Rela) : sizeof(Elf32_Rel));
    if (read_table(&reader, calls, false) &&
        read_table(&reader, usp_read_bytes(&rest, usp_cursor_left(&rest)), false) && with_relative)
        read_table(&reader, others, true);
}

/* Where the four bytes after `opcode` in the section's first stub count from ebx, or else -1. */
static int32_t first_distance(const struct usp_object *object, const char *name, const char *opcode)
{
    enum {
        STUB_SIZE = 16
    };
    const struct usp_section *section = usp_object_section(object, name);
    struct usp_bytes stub =
        section ? usp_object_fetch(object, usp_slice_up_to(section->bytes, 0, STUB_SIZE))
                : (struct usp_bytes){0};
    const uint8_t *found = stub.size ? memmem(stub.data, stub.size, opcode, strlen(opcode)) : NULL;
    return found ? (int32_t)usp_unsigned_at(stub, (size_t)(found - stub.data) + strlen(opcode),
                                            sizeof(int32_t))
                 : -1;
}

/*
 * Most linkers count from .got.plt, which .got lies before. mold counts from .got. Its PLT's header
 * has lea N(%ebx),%ecx, and the stubs in its .plt.got jump through slots above ebx.
 */
uint64_t usp_object_got(const struct usp_object *object)
{
    const struct usp_section *got = usp_object_section(object, ".got");
    if (got && (first_distance(object, ".plt", "\x51\x8d\x8b") >= 0 ||
                first_distance(object, ".plt.got", "\xff\xa3") >= 0))
        return got->addresses.start;
    got = usp_object_section(object, ".got.plt");
    return dynamic_or_zero(object, DT_PLTGOT) ?: got ? got->addresses.start : 0;
}
