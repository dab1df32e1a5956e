/* See "ELF Handling For Thread-Local Storage", and each architecture's psABI. */
#include "runtime/linkage.h"

#include "base/cursor.h"
#include "object/symbols.h"

#include <elf.h>

enum {
    WORD = sizeof(uint64_t),
    AARCH64_CONTROL_BLOCK = 2 * WORD,
};

/* The types of relocation of the two architectures do not overlap. */
static const uint32_t data_types[] = {R_X86_64_GLOB_DAT, R_AARCH64_GLOB_DAT};
static const uint32_t call_types[] = {R_X86_64_JUMP_SLOT, R_AARCH64_JUMP_SLOT};
static const uint32_t tls_types[][2] = {
    [USP_TLS_OFFSET_IN_SLOT] = {R_X86_64_TPOFF64, R_AARCH64_TLS_TPREL},
    [USP_TLS_MODULE_IN_SLOT] = {R_X86_64_DTPMOD64, R_AARCH64_TLS_DTPMOD},
    [USP_TLS_DESCRIPTOR_SLOT] = {R_X86_64_TLSDESC, R_AARCH64_TLSDESC},
};

static struct usp_bytes table_at(const struct usp_object *object, int64_t tag, int64_t size_tag)
{
    uint64_t size = 0;
    usp_object_dynamic(object, size_tag, &size);
    return usp_slice_up_to(usp_object_dynamic_bytes(object, tag), 0, size);
}

struct relocation {
    uint64_t slot;   /* 0 if none was found */
    uint64_t target; /* in the file, if that defines it */
};

/* With no `name`, finds a relocation for anything that the file defines itself. */
static struct relocation find_relocation(const struct usp_object *object, const uint32_t types[2],
                                         const char *name)
{
    struct usp_bytes symbols = usp_object_dynamic_bytes(object, DT_SYMTAB);
    struct usp_bytes names = table_at(object, DT_STRTAB, DT_STRSZ);
    const struct usp_bytes tables[] = {table_at(object, DT_RELA, DT_RELASZ),
                                       table_at(object, DT_JMPREL, DT_PLTRELSZ)};
    for (size_t i = 0; i < USP_COUNT(tables); i++) {
        struct usp_cursor entries = usp_cursor_over(tables[i]);
        while (usp_cursor_left(&entries) >= sizeof(Elf64_Rela)) {
            Elf64_Rela entry;
            usp_read_into(&entries, sizeof entry, &entry);
            if (ELF64_R_TYPE(entry.r_info) != types[0] && ELF64_R_TYPE(entry.r_info) != types[1])
                continue;
            Elf64_Sym symbol;
            uint64_t index = ELF64_R_SYM(entry.r_info);
            struct usp_cursor cursor = usp_cursor_at(symbols, index * sizeof symbol);
            usp_read_into(&cursor, sizeof symbol, &symbol);
            cursor = usp_cursor_at(names, symbol.st_name);
            if (name ? !strcmp(usp_read_string(&cursor), name)
                     : !index || symbol.st_shndx != SHN_UNDEF)
                return (struct relocation){entry.r_offset,
                                           symbol.st_value + (uint64_t)entry.r_addend};
        }
    }
    return (struct relocation){0};
}

struct usp_variable usp_variable_named(const struct usp_object *object, const char *name)
{
    uint64_t slot = find_relocation(object, data_types, name).slot;
    return (struct usp_variable){slot ?: usp_object_symbol_extent(object, name).start, !!slot};
}

uint64_t usp_import_slot(const struct usp_object *object, const char *name)
{
    return find_relocation(object, call_types, name).slot
               ?: find_relocation(object, data_types, name).slot;
}

static int32_t aligned(uint64_t size, uint64_t alignment)
{
    return (int32_t)(size + -size % USP_MAX(alignment, 1));
}

struct usp_tls_block usp_tls_block_of(const struct usp_object *object)
{
    static const char glibc[] = "libc.so.6";
    struct usp_bytes names = table_at(object, DT_STRTAB, DT_STRSZ);
    bool is_glibc = names.size && memmem(names.data, names.size, glibc, sizeof glibc);
    /* On aarch64 the blocks lie above the thread pointer, and on x86-64 below it. */
    bool is_above = usp_has_link_register(object->arch);
    struct usp_tls_block block = {
        .addend = is_above
                      ? aligned(AARCH64_CONTROL_BLOCK, object->tls_alignment)
                      : (int32_t)(0U - (uint32_t)aligned(object->tls_size, object->tls_alignment)),
        .dtv_pointer = (int8_t)(!is_above  ? WORD
                                : is_glibc ? 0
                                           : -WORD),
        .dtv_entry_size = is_glibc ? 2 * WORD : WORD,
    };
    for (size_t access = USP_TLS_OFFSET_IN_SLOT; access < USP_COUNT(tls_types); access++) {
        struct relocation found = find_relocation(object, tls_types[access], NULL);
        if (!found.slot)
            continue;
        block.slot = found.slot;
        block.access = (uint8_t)access;
        block.addend = (int32_t)-found.target;
        break;
    }
    return block;
}
