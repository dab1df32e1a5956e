/* Reads the header of a line table, as in section 6.2.4 of DWARF 5. */
#include "symbol/dwarf_checksum.h"

#include "base/cursor.h"

#include <dwarf.h>
#include <gelf.h>

/* The list of directories, or of files. */
struct entries {
    struct usp_cursor formats; /* pairs of a content type and a form */
    uint8_t format_count;
    uint64_t count;
};

static struct usp_bytes line_section(Dwarf_Die *unit)
{
    Elf *elf = dwarf_getelf(dwarf_cu_getdwarf(unit->cu));
    size_t names;
    if (elf_getshdrstrndx(elf, &names))
        return (struct usp_bytes){0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        Elf_Data *data = name && !strcmp(name, ".debug_line") ? elf_getdata(section, NULL) : NULL;
        if (data && data->d_buf)
            return (struct usp_bytes){data->d_buf, data->d_size};
    }
    return (struct usp_bytes){0};
}

/* Each form takes at least a byte, so the section's size bounds every loop over entries. */
static void skip_form(struct usp_cursor *cursor, uint64_t form, size_t offset_size)
{
    static const uint8_t sizes[] = {
        [DW_FORM_data1] = 1, [DW_FORM_data2] = 2,   [DW_FORM_data4] = 4,
        [DW_FORM_data8] = 8, [DW_FORM_data16] = 16, [DW_FORM_strx1] = 1,
        [DW_FORM_strx2] = 2, [DW_FORM_strx3] = 3,   [DW_FORM_strx4] = 4,
    };
    if (form == DW_FORM_string)
        usp_read_string(cursor);
    else if (form == DW_FORM_udata || form == DW_FORM_strx)
        usp_read_uleb(cursor);
    else if (form == DW_FORM_block)
        usp_skip(cursor, usp_read_uleb(cursor));
    else if (form == DW_FORM_line_strp || form == DW_FORM_strp || form == DW_FORM_strp_sup ||
             form == DW_FORM_GNU_strp_alt)
        usp_skip(cursor, offset_size);
    else if (form < sizeof sizes && sizes[form])
        usp_skip(cursor, sizes[form]);
    else
        usp_cursor_fail(cursor);
}

static struct entries start_entries(struct usp_cursor *cursor)
{
    struct entries entries = {.format_count = usp_read_u8(cursor)};
    entries.formats = *cursor;
    for (unsigned i = 0; i < 2U * entries.format_count; i++)
        usp_read_uleb(cursor);
    uint64_t count = usp_read_uleb(cursor);
    entries.count = entries.format_count ? count : 0;
    return entries;
}

/* Returns the entry's checksum, which is all zeros if it has none. */
static struct usp_md5 read_entry(struct usp_cursor *cursor, struct entries entries,
                                 size_t offset_size)
{
    struct usp_md5 md5 = {0};
    for (unsigned i = 0; i < entries.format_count; i++) {
        uint64_t content = usp_read_uleb(&entries.formats);
        uint64_t form = usp_read_uleb(&entries.formats);
        if (content == DW_LNCT_MD5 && form == DW_FORM_data16)
            usp_read_into(cursor, sizeof md5, &md5);
        else
            skip_form(cursor, form, offset_size);
    }
    return md5;
}

bool usp_dwarf_checksum(Dwarf_Die *unit, uint64_t index, struct usp_md5 *md5)
{
    enum {
        VERSION = 5,
        ADDRESS_AND_SEGMENT_SIZES = 2,
        PROGRAM_PARAMETERS = 5, /* from minimum_instruction_length to line_range */
    };
    Dwarf_Attribute attribute;
    Dwarf_Word offset;
    if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset))
        return false;
    struct usp_cursor cursor = usp_cursor_at(line_section(unit), offset);
    size_t offset_size = usp_read_u32(&cursor) == UINT32_MAX ? 8 : 4;
    usp_skip(&cursor, offset_size == 8 ? 8 : 0);
    if (usp_read_u16(&cursor) != VERSION)
        return false;
    usp_skip(&cursor, ADDRESS_AND_SEGMENT_SIZES + offset_size + PROGRAM_PARAMETERS);
    usp_skip(&cursor, (uint8_t)(usp_read_u8(&cursor) - 1)); /* the lengths of the opcodes */

    struct entries directories = start_entries(&cursor);
    for (uint64_t i = 0; i < directories.count && !cursor.failed; i++)
        read_entry(&cursor, directories, offset_size);
    struct entries files = start_entries(&cursor);
    if (index >= files.count)
        return false;
    for (uint64_t i = 0; i <= index && !cursor.failed; i++)
        *md5 = read_entry(&cursor, files, offset_size);
    return !cursor.failed && memcmp(md5, &(struct usp_md5){0}, sizeof *md5) != 0;
}
