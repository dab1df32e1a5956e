/* Finds Go's function table, by pcHeader and moduledata in Go's runtime/symtab.go. */
#include "base/alloc.h"
#include "base/cursor.h"
#include "base/search.h"
#include "object/pclntab.h"
#include "object/pclntab_layout.h"

#include <elf.h>

static const uint32_t magic_numbers[] = {
    [USP_GO_1_2] = 0xfffffffb,
    [USP_GO_1_16] = 0xfffffffa,
    [USP_GO_1_18] = 0xfffffff0,
    [USP_GO_1_20] = 0xfffffff1,
};

/* The fields of moduledata, counted in pointers. The first points to the table's header. */
enum {
    MODULE_INDEX_1_2 = 3,
    MODULE_INDEX = 16,
    MODULE_TEXT = 22,
    MODULE_FUNCTION_DATA_1_18 = 38,
    MODULE_FUNCTION_DATA_1_20 = 40,
    MODULE_FIELDS_TO_SPARE = 6,
};

enum {
    /* Each costs a pass over the file. A program has more than one if it embeds other programs. */
    MOST_HEADERS_TRIED = 64,
    LARGEST_HEADER = 72,
};

static uint64_t symbol_value(const struct usp_object *object, struct usp_bytes symbols,
                             uint64_t number)
{
    struct usp_bytes symbol = usp_slice(symbols, number * sizeof(Elf64_Sym), sizeof(Elf64_Sym));
    return usp_u64_at(usp_object_fetch(object, symbol), offsetof(Elf64_Sym, st_value));
}

/* Some linkers leave zero where a RELA entry will write. 32-bit targets keep addends in place. */
static void read_relocations(struct usp_pclntab *table)
{
    const struct usp_object *object = table->object;
    uint64_t size;
    if (table->relocated || object->arch->word_size != sizeof(Elf64_Addr) ||
        !usp_object_dynamic(object, DT_RELASZ, &size))
        return;
    struct usp_bytes symbols = usp_object_dynamic_bytes(object, DT_SYMTAB);
    struct usp_cursor cursor = usp_cursor_over(
        usp_object_fetch(object, usp_slice(usp_object_dynamic_bytes(object, DT_RELA), 0, size)));
    while (usp_cursor_left(&cursor) >= sizeof(Elf64_Rela)) {
        Elf64_Rela entry;
        usp_read_into(&cursor, sizeof entry, &entry);
        uint64_t value = symbol_value(object, symbols, ELF64_R_SYM(entry.r_info)) + entry.r_addend;
        if (!USP_TRY_PUT(table->relocated, (struct usp_go_pointer){entry.r_offset, value}))
            break;
    }
    USP_SORT_BY_START(table->relocated);
}

uint64_t usp_pclntab_pointer(const struct usp_pclntab *table, uint64_t address)
{
    const struct usp_go_pointer *pointer = USP_FLOOR(table->relocated, address);
    if (pointer && pointer->address == address)
        return pointer->value;
    struct usp_cursor cursor =
        usp_cursor_over(usp_object_fetch_at(table->object, address, table->pointer_size));
    return usp_read_unsigned(&cursor, table->pointer_size);
}

/* The oldest layout has its index in the header, and the offset of its files after that. */
static void find_parts_1_2(struct usp_pclntab *table, struct usp_cursor *header)
{
    table->index = usp_cursor_offset(header);
    table->records = 0;
    uint64_t after = table->index + (2 * table->count + 1) * table->pointer_size;
    *header = usp_cursor_over(
        usp_object_fetch(table->object, usp_slice(table->whole, after, sizeof(uint32_t))));
    table->files = usp_bytes_from(table->whole, usp_read_u32(header));
    table->names = table->paths = table->values = table->whole;
}

static void find_parts(struct usp_pclntab *table, struct usp_cursor *header)
{
    size_t word = table->pointer_size;
    /* The number of files, and from Go 1.18 the start of the code. */
    usp_skip(header, table->layout >= USP_GO_1_18 ? 2 * word : word);
    table->names = usp_bytes_from(table->whole, usp_read_unsigned(header, word));
    table->files = usp_bytes_from(table->whole, usp_read_unsigned(header, word));
    table->paths = usp_bytes_from(table->whole, usp_read_unsigned(header, word));
    table->values = usp_bytes_from(table->whole, usp_read_unsigned(header, word));
    table->index = table->records = usp_read_unsigned(header, word);
}

static bool read_header(struct usp_pclntab *table, uint64_t address)
{
    table->address = address;
    table->whole = usp_object_bytes_at(table->object, address);
    struct usp_cursor header =
        usp_cursor_over(usp_object_fetch_at(table->object, address, LARGEST_HEADER));
    uint32_t magic = usp_read_u32(&header);
    size_t layout = 0;
    while (layout < USP_COUNT(magic_numbers) && magic_numbers[layout] != magic)
        layout++;
    uint16_t padding = usp_read_u16(&header);
    table->quantum = usp_read_u8(&header);
    table->pointer_size = usp_read_u8(&header);
    uint64_t count = usp_read_unsigned(&header, table->pointer_size);
    if (layout == USP_COUNT(magic_numbers) || padding || !table->quantum || table->quantum > 4 ||
        (table->pointer_size != 4 && table->pointer_size != 8) || !count ||
        count > table->whole.size)
        return false;
    table->layout = (enum usp_go_layout)layout;
    table->count = count;
    if (layout == USP_GO_1_2)
        find_parts_1_2(table, &header);
    else
        find_parts(table, &header);
    uint64_t index_size = (2 * count + 1) * usp_pclntab_field_size(table);
    return !header.failed && usp_slice(table->whole, table->index, index_size).size;
}

static uint64_t module_field(const struct usp_pclntab *table, uint64_t module, unsigned field)
{
    return usp_pclntab_pointer(table, module + field * table->pointer_size);
}

static bool is_module(const struct usp_pclntab *table, uint64_t module)
{
    unsigned index = table->layout == USP_GO_1_2 ? MODULE_INDEX_1_2 : MODULE_INDEX;
    return module_field(table, module, index) == table->address + table->index &&
           module_field(table, module, index + 1) == table->count + 1;
}

static uint64_t find_module_in(const struct usp_pclntab *table, const struct usp_segment *segment)
{
    struct usp_bytes pointer = {(const uint8_t *)&table->address, table->pointer_size};
    for (size_t offset = 0; usp_object_search(table->object, segment->bytes, pointer, &offset);
         offset++)
        if (is_module(table, segment->addresses.start + offset))
            return segment->addresses.start + offset;
    return 0;
}

/* The address of the runtime's moduledata, which has no symbol in a stripped file. Or 0. */
static uint64_t find_module(const struct usp_pclntab *table)
{
    USP_EACH (pointer, table->relocated)
        if (pointer->value == table->address && is_module(table, pointer->address))
            return pointer->address;
    /* It is in the data segment, which comes last or nearly so. */
    enum {
        MOST_SEGMENTS = 4
    };
    size_t count = arrlenu(table->object->segments);
    uint64_t module = 0;
    for (size_t i = 1; !module && i <= USP_MIN(count, MOST_SEGMENTS); i++)
        module = find_module_in(table, &table->object->segments[count - i]);
    return module;
}

/*
 * Fields come and go ahead of this one without a new magic number. But from Go 1.26 what it points
 * to comes straight after the functions' records, so no field points closer behind them.
 */
static uint64_t function_data_1_26(const struct usp_pclntab *table, uint64_t module)
{
    uint64_t closest = 0;
    for (unsigned i = 0; i <= MODULE_FIELDS_TO_SPARE; i++) {
        uint64_t field = module_field(table, module, MODULE_FUNCTION_DATA_1_20 + i);
        if (field > table->address + table->records && (!closest || field < closest))
            closest = field;
    }
    return closest;
}

static bool find_bases(struct usp_pclntab *table, uint64_t module)
{
    /* Go 1.26 stopped filling this in. */
    enum {
        FIXED_HEADER_SIZE = 8
    };
    uint64_t stated_text =
        usp_pclntab_pointer(table, table->address + FIXED_HEADER_SIZE + 2 * table->pointer_size);
    table->text = module ? module_field(table, module, MODULE_TEXT) : stated_text;
    if (module && table->layout == USP_GO_1_18)
        table->function_data = module_field(table, module, MODULE_FUNCTION_DATA_1_18);
    else if (module && stated_text)
        table->function_data = module_field(table, module, MODULE_FUNCTION_DATA_1_20);
    else if (module)
        table->function_data = function_data_1_26(table, module);
    return table->text;
}

/* Only the runtime's pointer to a table tells it from that of a program embedded as data. */
static bool search_segment(struct usp_pclntab *table, const struct usp_segment *segment,
                           unsigned *tries, uint64_t *module)
{
    static const uint8_t after_first_byte[] = {0xff, 0xff, 0xff, 0, 0};
    struct usp_bytes wanted = {after_first_byte, sizeof after_first_byte};
    for (size_t offset = 1; *tries < MOST_HEADERS_TRIED &&
                            usp_object_search(table->object, segment->bytes, wanted, &offset);
         offset++) {
        if (!read_header(table, segment->addresses.start + offset - 1))
            continue;
        ++*tries;
        read_relocations(table);
        *module = find_module(table);
        if (*module)
            return true;
    }
    return false;
}

static bool may_be_go(const struct usp_object *object)
{
    return !arrlenu(object->sections) || usp_object_section(object, ".note.go.buildid") ||
           usp_object_section(object, ".go.buildinfo") || usp_object_section(object, ".noptrdata");
}

bool usp_pclntab_is_expected(const struct usp_object *object)
{
    if (arrlenu(object->sections))
        return may_be_go(object);
    struct usp_pclntab *table = usp_pclntab_open(object);
    bool is_found = table;
    usp_pclntab_close(table);
    return is_found;
}

static bool find_header(struct usp_pclntab *table, uint64_t *module)
{
    const struct usp_object *object = table->object;
    const struct usp_section *section = usp_object_section(object, ".gopclntab");
    if (!section)
        section = usp_object_section(object, ".data.rel.ro.gopclntab");
    if (section) {
        if (!read_header(table, section->addresses.start))
            return false;
        read_relocations(table);
        *module = find_module(table);
        return true;
    }
    /* An external linker folds the second of those sections into .data.rel.ro. */
    if (!may_be_go(object))
        return false;
    unsigned tries = 0;
    USP_EACH (segment, object->segments)
        if (search_segment(table, segment, &tries, module))
            return true;
    return false;
}

bool usp_pclntab_locate(struct usp_pclntab *table)
{
    uint64_t module = 0;
    return find_header(table, &module) &&
           (table->layout < USP_GO_1_18 || find_bases(table, module));
}
