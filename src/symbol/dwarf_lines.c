#include "symbol/dwarf_lines.h"

#include "base/alloc.h"
#include "symbol/dwarf_checksum.h"
#include "symbol/dwarf_file.h"

#include <dwarf.h>
#include <string.h>

/* What libdw calls file 0, which means no file before DWARF 5. */
#define NO_FILE "???"

void usp_dwarf_lines_init(struct usp_dwarf_lines *lines, Dwarf_Die *unit)
{
    *lines = (struct usp_dwarf_lines){.unit = *unit};
    lines->folder = usp_dwarf_string(unit, DW_AT_comp_dir);
    if (dwarf_getsrcfiles(unit, &lines->files, &lines->file_count))
        lines->file_count = 0;
    lines->paths = usp_zalloc(lines->file_count, sizeof *lines->paths);
}

void usp_dwarf_lines_deinit(struct usp_dwarf_lines *lines)
{
    free(lines->paths);
    usp_arena_deinit(&lines->text);
}

/* libdw joins a file to its folder, but not a relative folder to the compiler's. */
static const char *complete_path(struct usp_dwarf_lines *lines, const char *path)
{
    size_t length = lines->folder ? strlen(lines->folder) : 0;
    if (path[0] == '/' || !length || (!strncmp(path, lines->folder, length) && path[length] == '/'))
        return path;
    USP_AUTO_FREE char *joined = usp_format("%s/%s", lines->folder, path);
    return usp_arena_string(&lines->text, joined, strlen(joined));
}

static const char *path_of(struct usp_dwarf_lines *lines, uint64_t index)
{
    if (index >= lines->file_count)
        return NULL;
    if (!lines->paths[index]) {
        const char *path = dwarf_filesrc(lines->files, index, NULL, NULL);
        if (path && strcmp(path, NO_FILE))
            lines->paths[index] = complete_path(lines, path);
    }
    return lines->paths[index];
}

void usp_dwarf_lines_locate(struct usp_dwarf_lines *lines, uint64_t address,
                            struct usp_symbol *symbol)
{
    Dwarf_Line *row = dwarf_getsrc_die(&lines->unit, address);
    Dwarf_Files *files;
    size_t index;
    int line;
    if (!row || dwarf_line_file(row, &files, &index) || dwarf_lineno(row, &line))
        return;
    symbol->file = path_of(lines, index);
    symbol->line = (uint32_t)line;
}

void usp_dwarf_lines_locate_call(struct usp_dwarf_lines *lines, Dwarf_Die *inlined_call,
                                 struct usp_symbol *symbol)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value;
    if (!dwarf_formudata(dwarf_attr(inlined_call, DW_AT_call_file, &attribute), &value))
        symbol->file = path_of(lines, value);
    if (!dwarf_formudata(dwarf_attr(inlined_call, DW_AT_call_line, &attribute), &value))
        symbol->line = (uint32_t)value;
}

bool usp_dwarf_lines_checksum(struct usp_dwarf_lines *lines, const char *path, struct usp_md5 *md5)
{
    for (size_t i = 0; i < lines->file_count; i++)
        if (!strcmp(path_of(lines, i) ?: "", path))
            return usp_dwarf_checksum(&lines->unit, i, md5);
    return false;
}
