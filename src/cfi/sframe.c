/* .sframe, versions 2 and 3: its headers and its index of functions. */
#include "cfi/sframe.h"

#include "base/alloc.h"
#include "base/search.h"
#include "cfi/allowance.h"
#include "cfi/format.h"

#include <elf.h>

/* Sections 2.1 and 2.2. */
enum {
    MAGIC = 0xdee2,
    MAGIC_BIG_ENDIAN = 0xe2de,
    FLAG_SORTED = 1 << 0,
    FLAG_FRAME_POINTER = 1 << 1,
    FLAG_START_FROM_FIELD = 1 << 2, /* SFRAME_F_FDE_FUNC_START_PCREL */
    KNOWN_FLAGS = FLAG_SORTED | FLAG_FRAME_POINTER | FLAG_START_FROM_FIELD,
    ABI_AARCH64_LITTLE_ENDIAN = 2,
    ABI_AMD64 = 3,
};

/* Section 2.3. */
enum {
    FDE_SIZE_V2 = 20,
    FDE_SIZE_V3 = 16,
    INFO_FRE_TYPE = 0x0f, /* the logarithm of the size of an FRE's start address */
    LAST_FRE_TYPE = 2,
    INFO_REPEATS = 1 << 4, /* SFRAME_FDE_PCTYPE_MASK */
    INFO_SIGNAL_FRAME = 1 << 7,
    INFO2_FDE_TYPE = 0x1f,
    FDE_TYPE_FLEXIBLE = 1,
};

/* A header and what it describes. A linker that does not know SFrame leaves one for each input. */
struct unit {
    uint64_t offset; /* in the section, as are `index` and `end` */
    struct usp_range index;
    uint64_t end;
    struct usp_bytes entries;
    uint8_t version;
    bool starts_count_from_field;
    int8_t fixed_fp;
    int8_t fixed_ra;
};

struct sframe {
    const struct usp_object *object;
    uint64_t address;
    struct usp_bytes bytes;
    struct unit *units;
    struct usp_function *functions;
    struct usp_damage damage;
    struct usp_allowance allowance;
    struct usp_sframe_expressions expressions;
};

static size_t fde_size(const struct unit *unit)
{
    return unit->version == 2 ? FDE_SIZE_V2 : FDE_SIZE_V3;
}

static bool is_abi_of(const struct usp_arch *arch, uint8_t abi)
{
    return (arch->elf_machine == EM_X86_64 && abi == ABI_AMD64) ||
           (arch->elf_machine == EM_AARCH64 && abi == ABI_AARCH64_LITTLE_ENDIAN);
}

static const char *read_preamble(const struct usp_arch *arch, struct usp_cursor *cursor,
                                 struct unit *unit)
{
    uint16_t magic = usp_read_u16(cursor);
    unit->version = usp_read_u8(cursor);
    uint8_t flags = usp_read_u8(cursor);
    uint8_t abi = usp_read_u8(cursor);
    unit->starts_count_from_field = flags & FLAG_START_FROM_FIELD;
    if (cursor->failed)
        return "the header is cut short";
    if (magic != MAGIC && magic != MAGIC_BIG_ENDIAN)
        return "the header has the wrong magic number";
    if (unit->version == 1)
        return "version 1 is obsolete (binutils 2.41 and later write newer ones)";
    if (unit->version != 2 && unit->version != 3)
        return "the version is unknown";
    if (magic != MAGIC || !is_abi_of(arch, abi))
        return "the ABI is not that of the file";
    return flags & ~KNOWN_FLAGS ? "the header has an unknown flag" : NULL;
}

static const char *read_header(const struct sframe *sframe, struct unit *unit)
{
    struct usp_cursor cursor = usp_cursor_at(sframe->bytes, unit->offset);
    const char *cause = read_preamble(sframe->object->arch, &cursor, unit);
    if (cause)
        return cause;
    unit->fixed_fp = (int8_t)usp_read_u8(&cursor);
    unit->fixed_ra = (int8_t)usp_read_u8(&cursor);
    uint8_t auxiliary_size = usp_read_u8(&cursor);
    uint64_t function_count = usp_read_u32(&cursor);
    usp_read_u32(&cursor); /* the number of FREs */
    uint64_t entries_size = usp_read_u32(&cursor);
    uint64_t index = usp_read_u32(&cursor);
    uint64_t entries = usp_read_u32(&cursor);
    usp_skip(&cursor, auxiliary_size);
    if (cursor.failed)
        return "the header is cut short";

    uint64_t body = usp_cursor_offset(&cursor);
    unit->index = (struct usp_range){body + index, body + index + function_count * fde_size(unit)};
    unit->end = USP_MAX(unit->index.end, body + entries + entries_size);
    if (unit->index.end > sframe->bytes.size)
        return "the index runs past the end";
    /* If the FREs are cut short, those that remain still serve. */
    unit->entries = usp_slice_up_to(sframe->bytes, body + entries, entries_size);
    return NULL;
}

static uint64_t after_padding(struct usp_bytes bytes, uint64_t offset)
{
    while (offset < bytes.size && !bytes.data[offset])
        offset++;
    return offset;
}

static void read_headers(struct sframe *sframe, bool size_is_known)
{
    uint64_t offset = 0;
    do {
        struct unit unit = {.offset = offset};
        const char *cause = read_header(sframe, &unit);
        if (cause) {
            usp_damage_note(&sframe->damage, usp_format_sframe.name, cause, offset);
            break;
        }
        USP_TRY_PUT(sframe->units, unit);
        offset = after_padding(sframe->bytes, unit.end);
    } while (size_is_known && offset < sframe->bytes.size);
    /* Before the flag existed, assemblers counted so anyway, and left the change to the linker. */
    USP_EACH (unit, sframe->units)
        unit->starts_count_from_field |= arrlenu(sframe->units) > 1;
}

/* Version 2 has these in the index, and version 3 ahead of the function's FREs. */
static const char *read_attributes(uint8_t version, struct usp_cursor *cursor,
                                   struct usp_sframe_function *function)
{
    function->entry_count = version == 2 ? usp_read_u32(cursor) : usp_read_u16(cursor);
    uint8_t info = usp_read_u8(cursor);
    uint8_t type = version == 2 ? 0 : usp_read_u8(cursor) & INFO2_FDE_TYPE;
    uint8_t block_size = usp_read_u8(cursor);
    if (cursor->failed || function->entries.failed)
        return "a function's rows lie past the end";
    if ((info & INFO_FRE_TYPE) > LAST_FRE_TYPE || type > FDE_TYPE_FLEXIBLE)
        return "a function is of an unknown type";
    if ((info & INFO_REPEATS) && !block_size)
        return "a function repeats a block of no size";
    function->start_size = (uint8_t)(1 << (info & INFO_FRE_TYPE));
    function->block_size = info & INFO_REPEATS ? block_size : 0;
    function->flexible = type == FDE_TYPE_FLEXIBLE;
    function->signal_frame = version > 2 && (info & INFO_SIGNAL_FRAME);
    return NULL;
}

/* The addresses are set even if the rest is damaged. */
static const char *read_function(const struct sframe *sframe, const struct unit *unit,
                                 uint64_t record, struct usp_sframe_function *function)
{
    struct usp_cursor cursor = usp_cursor_at(sframe->bytes, record);
    uint64_t start = sframe->address + (unit->starts_count_from_field ? record : unit->offset);
    start += (uint64_t)(unit->version == 2 ? usp_read_signed(&cursor, sizeof(int32_t))
                                           : usp_read_signed(&cursor, sizeof(int64_t)));
    uint32_t size = usp_read_u32(&cursor);
    *function = (struct usp_sframe_function){
        .arch = sframe->object->arch,
        .addresses = {start, start + size},
        .entries = usp_cursor_at(unit->entries, usp_read_u32(&cursor)),
        .fixed_fp = unit->fixed_fp,
        .fixed_ra = unit->fixed_ra,
    };
    return read_attributes(unit->version, unit->version == 2 ? &cursor : &function->entries,
                           function);
}

/* This also bounds the rows of a function that repeats. */
static bool is_code(const struct usp_object *object, struct usp_range addresses)
{
    const struct usp_segment *segment = usp_object_segment(object, addresses.start);
    return segment && segment->executable &&
           addresses.end - addresses.start <= usp_object_bytes_at(object, addresses.start).size;
}

/* Without FREs, version 3 marks an outermost frame or a signal's trampoline. */
static bool has_usable_rows(const struct unit *unit, const struct usp_sframe_function *function)
{
    if (!function->entry_count)
        return function->signal_frame || (unit->version > 2 && !function->flexible);
    return !usp_sframe_misdescribes_stubs(function);
}

/* A function that is left out falls to the next format. */
static void index_unit(struct sframe *sframe, const struct unit *unit)
{
    for (uint64_t record = unit->index.start; record < unit->index.end; record += fde_size(unit)) {
        struct usp_sframe_function function;
        bool is_damaged = read_function(sframe, unit, record, &function);
        struct usp_function listed = {.addresses = function.addresses, .record = record};
        if (function.addresses.start == function.addresses.end)
            continue;
        if (!is_code(sframe->object, function.addresses))
            usp_damage_note(&sframe->damage, usp_format_sframe.name,
                            "a function lies outside the code", record);
        else if (is_damaged || has_usable_rows(unit, &function))
            USP_TRY_PUT(sframe->functions, listed);
    }
}

static void *open_sframe(const struct usp_unwind_source *source)
{
    const struct usp_object *object = source->object;
    const struct usp_section *section = usp_object_section(object, usp_format_sframe.name);
    /* objcopy leaves the program header behind when it removes the section. */
    if (!section && (!object->sframe || arrlenu(object->sections)))
        return NULL;
    struct sframe *sframe = USP_TRY_NEW(struct sframe);
    if (!sframe)
        return NULL;
    sframe->object = object;
    sframe->address = section ? section->addresses.start : object->sframe;
    sframe->bytes = usp_object_fetch(object, section ? section->bytes
                                                     : usp_object_bytes_at(object, object->sframe));
    read_headers(sframe, section);
    USP_EACH (unit, sframe->units)
        index_unit(sframe, unit);
    usp_functions_sort(sframe->functions);
    return sframe;
}

static void close_sframe(void *state)
{
    struct sframe *sframe = state;
    usp_sframe_expressions_deinit(&sframe->expressions);
    arrfree(sframe->functions);
    arrfree(sframe->units);
    usp_allowance_deinit(&sframe->allowance);
    free(sframe);
}

static bool find_in_sframe(void *state, uint64_t address, struct usp_function *function)
{
    const struct sframe *sframe = state;
    return usp_functions_find(sframe->functions, address, function);
}

static void list_sframe(void *state, struct usp_function **functions, struct usp_damage *damage)
{
    const struct sframe *sframe = state;
    usp_functions_append(functions, sframe->functions);
    usp_damage_add(damage, &sframe->damage);
}

static const char *sframe_rows(void *state, const struct usp_function *listed,
                               usp_row_visitor *visit, void *context)
{
    struct sframe *sframe = state;
    const struct unit *unit = USP_FLOOR(sframe->units, listed->record);
    if (!unit)
        return "a function has no header";
    struct usp_sframe_function function;
    const char *cause = read_function(sframe, unit, listed->record, &function);
    if (cause)
        return cause;
    uint64_t least_size = (uint64_t)function.entry_count * (function.start_size + 1);
    return usp_allowance_charge(&sframe->allowance, listed, least_size, sframe->bytes.size)
               ?: usp_sframe_rows(&function, listed->addresses, &sframe->expressions, visit,
                                  context);
}

static size_t sframe_memory(const void *state)
{
    const struct sframe *sframe = state;
    return USP_ARRAY_MEMORY(sframe->functions) + sframe->expressions.arena.size;
}

const struct usp_format usp_format_sframe = {
    .name = ".sframe",
    .open = open_sframe,
    .close = close_sframe,
    .memory = sframe_memory,
    .find = find_in_sframe,
    .list = list_sframe,
    .rows = sframe_rows,
};
