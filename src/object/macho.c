#include "object/macho.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/search.h"

#include <elf.h>

#define MAGIC_32 UINT32_C(0xfeedface)
#define MAGIC_64 UINT32_C(0xfeedfacf)
#define UNIVERSAL UINT32_C(0xcafebabe)
#define UNIVERSAL_64 UINT32_C(0xcafebabf)
#define HOLDS_INSTRUCTIONS UINT32_C(0x80000400)

enum {
    CPU_X86_64 = 0x01000007,
    CPU_ARM64 = 0x0100000c,
    SUBTYPE_MASK = 0xffffff,
    TYPE_OBJECT = 1,
    /* A Java class starts the same way, and has its version, 45 or more, in the count's place. */
    MOST_PARTS = 44,
    LARGEST_PART_SIZE = 32, /* in the list */
    NAME_SIZE = 16,

    LC_SYMTAB = 0x2,
    LC_SEGMENT_64 = 0x19,
    LC_UUID = 0x1b,
    LC_FUNCTION_STARTS = 0x26,
};

struct header {
    uint32_t magic, cpu, subtype, type, command_count, commands_size, flags, reserved;
};

struct segment_command {
    char name[NAME_SIZE];
    uint64_t address, size, offset, stored_size;
    uint32_t most_protection, protection, section_count, flags;
};

struct section_header {
    char name[NAME_SIZE], segment[NAME_SIZE];
    uint64_t address, size;
    uint32_t offset, alignment, relocations, relocation_count, flags, reserved[3];
};

struct reader {
    struct usp_object *object;
    struct usp_bytes file; /* the thin one, from which all offsets count */
    struct usp_bytes function_starts;
};

static const struct usp_arch *arch_of(uint32_t cpu)
{
    return cpu == CPU_X86_64 ? &usp_arch_x86_64 : cpu == CPU_ARM64 ? &usp_arch_aarch64 : NULL;
}

static uint32_t read_big_endian(struct usp_cursor *cursor)
{
    return __builtin_bswap32(usp_read_u32(cursor));
}

/* A cursor over the first `size` bytes. */
static struct usp_cursor start_of(const struct usp_object *object, struct usp_bytes bytes,
                                  uint64_t size)
{
    return usp_cursor_over(usp_object_fetch(object, usp_slice_up_to(bytes, 0, size)));
}

static bool is_universal(const struct usp_object *object)
{
    struct usp_cursor cursor = start_of(object, object->image, 2 * sizeof(uint32_t));
    uint32_t magic = read_big_endian(&cursor);
    return (magic == UNIVERSAL || magic == UNIVERSAL_64) && read_big_endian(&cursor) <= MOST_PARTS;
}

bool usp_is_macho(const struct usp_object *object)
{
    struct usp_cursor cursor = start_of(object, object->image, sizeof(uint32_t));
    uint32_t magic = usp_read_u32(&cursor);
    return magic == MAGIC_64 || magic == MAGIC_32 || is_universal(object);
}

/* As much of the range as the bytes hold. */
static struct usp_bytes stored(struct usp_object *object, struct usp_bytes file, uint64_t offset,
                               uint64_t size)
{
    struct usp_bytes bytes = usp_slice_up_to(file, offset, size);
    object->cut |= bytes.size < size;
    return bytes;
}

struct part {
    const struct usp_arch *arch;
    uint32_t subtype;
    uint64_t offset;
    uint64_t size;
};

static struct part read_part(struct usp_cursor *cursor, bool is_wide)
{
    struct part part = {.arch = arch_of(read_big_endian(cursor))};
    part.subtype = read_big_endian(cursor) & SUBTYPE_MASK;
    part.offset = is_wide ? __builtin_bswap64(usp_read_u64(cursor)) : read_big_endian(cursor);
    part.size = is_wide ? __builtin_bswap64(usp_read_u64(cursor)) : read_big_endian(cursor);
    usp_skip(cursor, (1 + is_wide) * sizeof(uint32_t));
    return part;
}

/* The plain variant of an architecture has a lower subtype than x86_64h or arm64e. */
static bool choose_part(struct reader *reader, const struct usp_arch *wanted,
                        struct usp_error *error)
{
    const char *path = reader->object->path;
    struct usp_cursor cursor =
        start_of(reader->object, reader->file, (MOST_PARTS + 1) * LARGEST_PART_SIZE);
    bool is_wide = read_big_endian(&cursor) == UNIVERSAL_64;
    struct part best = {0};
    for (uint32_t left = read_big_endian(&cursor); left > 0; left--) {
        struct part part = read_part(&cursor, is_wide);
        if (cursor.failed)
            return usp_fail(error, "%s: its list of architectures is cut short", path);
        if (!part.arch || (wanted && part.arch != wanted))
            continue;
        if (best.arch && best.arch != part.arch)
            return usp_fail(error, "%s: a universal file for %s and %s: name the architecture",
                            path, best.arch->name, part.arch->name);
        if (!best.arch || part.subtype < best.subtype)
            best = part;
    }
    if (!best.arch)
        return usp_fail(error, "%s: a universal file with no part for %s", path,
                        wanted ? wanted->name : "x86-64 or arm64");
    reader->file = stored(reader->object, reader->file, best.offset, best.size);
    return true;
}

static void add_section(struct reader *reader, const struct section_header *header, bool is_stored)
{
    struct usp_object *object = reader->object;
    char *name = usp_try_format("%.*s", NAME_SIZE, header->name);
    if (!name || !USP_TRY_PUT(object->macho->section_names, name)) {
        free(name);
        return;
    }
    struct usp_section section = {.name = name,
                                  .addresses = {header->address, header->address + header->size},
                                  .executable = header->flags & HOLDS_INSTRUCTIONS};
    if (is_stored && header->offset) /* one that is filled with zeros has none */
        section.bytes = stored(object, reader->file, header->offset, header->size);
    USP_TRY_PUT(object->sections, section);
}

static void add_segment(struct reader *reader, struct usp_cursor *command)
{
    enum {
        MAY_EXECUTE = 4
    };
    struct usp_object *object = reader->object;
    struct segment_command header;
    usp_read_into(command, sizeof header, &header);
    struct usp_segment segment = {
        .addresses = {header.address, header.address + header.size},
        .offset = header.offset,
        .bytes =
            stored(object, reader->file, header.offset, USP_MIN(header.stored_size, header.size)),
        .executable = header.protection & MAY_EXECUTE,
    };
    if (header.protection) /* which leaves out the guard at address 0 */
        USP_TRY_PUT(object->segments, segment);
    if (!header.offset && header.stored_size)
        object->macho->header_address = header.address;
    for (uint32_t i = 0; i < header.section_count && !command->failed; i++) {
        struct section_header section;
        usp_read_into(command, sizeof section, &section);
        if (!command->failed)
            add_section(reader, &section, header.stored_size);
    }
}

static struct usp_bytes read_table(struct reader *reader, struct usp_cursor *command,
                                   size_t entry_size)
{
    uint64_t offset = usp_read_u32(command);
    return stored(reader->object, reader->file, offset,
                  usp_read_u32(command) * (uint64_t)entry_size);
}

struct symbol {
    uint32_t name;
    uint8_t type, section;
    uint16_t description;
    uint64_t address;
};

static void obey(struct reader *reader, uint32_t kind, struct usp_cursor *command)
{
    struct usp_object *object = reader->object;
    if (kind == LC_SEGMENT_64) {
        add_segment(reader, command);
    } else if (kind == LC_UUID) {
        object->build_id = usp_build_id_from(usp_read_bytes(command, NAME_SIZE));
    } else if (kind == LC_FUNCTION_STARTS) {
        reader->function_starts = read_table(reader, command, 1);
    } else if (kind == LC_SYMTAB) {
        object->macho->symbols = read_table(reader, command, sizeof(struct symbol));
        object->macho->symbol_names = read_table(reader, command, 1);
    }
}

static void read_function_starts(struct usp_macho *macho, struct usp_bytes distances)
{
    struct usp_cursor cursor = usp_cursor_over(distances);
    uint64_t address = macho->header_address;
    for (uint64_t distance; (distance = usp_read_uleb(&cursor)) && address + distance > address;)
        if (!USP_TRY_PUT(macho->function_starts, address += distance))
            break;
}

bool usp_macho_describe(struct usp_object *object, const struct usp_arch *wanted,
                        struct usp_error *error)
{
    struct reader reader = {.object = object, .file = object->image};
    if (is_universal(object) && !choose_part(&reader, wanted, error))
        return false;
    struct usp_cursor cursor = start_of(object, reader.file, sizeof(struct header));
    struct header header;
    usp_read_into(&cursor, sizeof header, &header);
    if (cursor.failed)
        return usp_fail(error, "%s: its Mach-O header is cut short", object->path);
    if (header.magic != MAGIC_64 || !(object->arch = arch_of(header.cpu)))
        return usp_fail(error, "%s: a Mach-O file for neither x86-64 nor arm64", object->path);
    object->relocatable = header.type == TYPE_OBJECT;
    object->macho = USP_TRY_NEW(struct usp_macho);
    if (!object->macho)
        return false;
    struct usp_cursor commands = usp_cursor_over(
        usp_object_fetch(object, usp_slice(reader.file, sizeof header, header.commands_size)));
    for (uint32_t i = 0; i < header.command_count; i++) {
        uint32_t kind = usp_read_u32(&commands);
        uint64_t size = usp_read_u32(&commands);
        struct usp_cursor command = usp_cursor_split(&commands, size - 2 * sizeof(uint32_t));
        obey(&reader, kind, &command);
        if (command.failed)
            return usp_fail(error, "%s: load command %u is damaged, or lies outside the file",
                            object->path, i);
    }
    read_function_starts(object->macho, usp_object_fetch(object, reader.function_starts));
    return true;
}

void usp_macho_destroy(struct usp_macho *macho)
{
    if (!macho)
        return;
    USP_EACH (name, macho->section_names)
        free(*name);
    arrfree(macho->section_names);
    arrfree(macho->function_starts);
    free(macho);
}

/* A symbol has no size, but the next function's start is known even if that has lost its name. */
static uint64_t size_from(const struct usp_macho *macho, const struct usp_section *section,
                          uint64_t address)
{
    const uint64_t *starts = macho->function_starts;
    size_t next = usp_count_up_to(starts, arrlenu(starts), sizeof *starts, address);
    if (!next || starts[next - 1] != address)
        return 0;
    return USP_MIN(next < arrlenu(starts) ? starts[next] : UINT64_MAX, section->addresses.end) -
           address;
}

void usp_macho_symbols(const struct usp_object *object, struct usp_object_symbol **symbols)
{
    enum {
        KIND_MASK = 0xee, /* with the bits of a debugger's entry */
        IN_SECTION = 0x0e,
        EXTERNAL = 1
    };
    const struct usp_macho *macho = object->macho;
    struct usp_bytes all_names = usp_object_fetch(object, macho->symbol_names);
    struct usp_cursor table = usp_cursor_over(usp_object_fetch(object, macho->symbols));
    while (usp_cursor_left(&table)) {
        struct symbol entry;
        usp_read_into(&table, sizeof entry, &entry);
        size_t index = entry.section - (size_t)1;
        if ((entry.type & KIND_MASK) != IN_SECTION || index >= arrlenu(object->sections))
            continue;
        const struct usp_section *section = &object->sections[index];
        struct usp_cursor names = usp_cursor_at(all_names, entry.name);
        const char *name = usp_read_string(&names);
        /* Compilers put an underscore before each name; the assembler's labels have none. */
        struct usp_object_symbol symbol = {
            .address = entry.address,
            .size = size_from(macho, section, entry.address),
            .name = name + (*name == '_'),
            .binding = entry.type & EXTERNAL ? STB_GLOBAL : STB_LOCAL,
        };
        symbol.is_function = symbol.size || !macho->function_starts;
        if (section->executable && usp_range_holds(section->addresses, entry.address) &&
            *symbol.name && *name != 'l' && *name != 'L')
            USP_TRY_PUT(*symbols, symbol);
    }
}
