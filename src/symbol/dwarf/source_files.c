#include "symbol/dwarf/source_files.h"

#include "symbol/dwarf/constants.h"

#include <limits.h>

struct item {
    struct usp_dwarf_value path;
    uint64_t directory;
    struct usp_md5 md5; /* all zeros if there is none */
};

/* Before version 5 the columns are fixed, and a list ends at an empty name. */
static const uint8_t old_columns[] = {
    DW_LNCT_path,  DW_FORM_string, DW_LNCT_directory_index, DW_FORM_udata, 0, DW_FORM_udata, 0,
    DW_FORM_udata,
};

static struct item read_item(const struct usp_dwarf_source_files *files,
                             const struct usp_dwarf_path_list *list, struct usp_cursor *cursor)
{
    struct item item = {0};
    for (struct usp_cursor columns = usp_cursor_over(list->columns); usp_cursor_left(&columns);) {
        uint64_t content = usp_read_uleb(&columns);
        struct usp_dwarf_form form = usp_dwarf_form(files->format, usp_read_uleb(&columns));
        if (content == DW_LNCT_MD5 && form.encoding == sizeof item.md5) {
            usp_read_into(cursor, sizeof item.md5, &item.md5);
            continue;
        }
        /* Every column must take a byte, so that the header's size bounds the work. */
        uint64_t number = usp_dwarf_read(cursor, form.encoding ?: USP_DWARF_UNKNOWN);
        if (content == DW_LNCT_path)
            item.path = (struct usp_dwarf_value){form.class, number};
        else if (content == DW_LNCT_directory_index)
            item.directory = number;
    }
    return item;
}

static void read_list(const struct usp_dwarf_source_files *files, struct usp_cursor *cursor,
                      size_t old_column_count, struct usp_dwarf_path_list *list)
{
    bool is_old = files->format.version < 5;
    uint64_t count = UINT64_MAX;
    list->columns = (struct usp_bytes){old_columns, 2 * old_column_count};
    if (!is_old) {
        unsigned column_count = usp_read_u8(cursor);
        list->columns.data = cursor->next;
        for (unsigned i = 0; i < 2 * column_count; i++)
            usp_read_uleb(cursor);
        list->columns.size = (size_t)(cursor->next - list->columns.data);
        count = usp_read_uleb(cursor);
    }
    uint32_t *items = NULL;
    while (list->columns.size && arrlenu(items) < count) {
        uint32_t offset = (uint32_t)usp_cursor_offset(cursor);
        if (is_old && !usp_unsigned_at(files->header, offset, 1)) {
            usp_skip(cursor, 1);
            break;
        }
        read_item(files, list, cursor);
        if (cursor->failed || !USP_TRY_PUT(items, offset))
            break;
    }
    list->items = USP_DWARF_KEEP(files->unit->file->dwarf, items);
    list->count = list->items ? (uint32_t)arrlenu(items) : 0;
    arrfree(items);
}

void usp_dwarf_source_files_read(struct usp_dwarf_source_files *files)
{
    struct usp_cursor cursor = usp_cursor_over(files->header);
    read_list(files, &cursor, 1, &files->directories);
    read_list(files, &cursor, sizeof old_columns / 2, &files->files);
    size_t size = files->files.count * sizeof *files->paths;
    files->paths = usp_arena_alloc(&files->unit->file->dwarf->arena, size);
    if (files->paths)
        memset(files->paths, 0, size);
    else
        files->files.count = 0;
}

static struct item item_at(const struct usp_dwarf_source_files *files,
                           const struct usp_dwarf_path_list *list, uint64_t index)
{
    if (index >= list->count)
        return (struct item){0};
    struct usp_cursor cursor = usp_cursor_at(files->header, list->items[index]);
    return read_item(files, list, &cursor);
}

/* Before version 5 numbers count from 1, and directory 0 is the compiler's. */
static uint64_t index_of(const struct usp_dwarf_source_files *files, uint64_t number)
{
    return number - (files->format.version < 5);
}

static bool is_inside(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return !strncmp(path, folder, length) && (path[length] == '/' || !path[length]);
}

static const char *make_path(const struct usp_dwarf_source_files *files, uint64_t index)
{
    struct item file = item_at(files, &files->files, index);
    const char *name = usp_dwarf_string(files->unit, file.path);
    if (!name || *name == '/')
        return name;
    struct item listed = item_at(files, &files->directories, index_of(files, file.directory));
    const char *directory = usp_dwarf_string(files->unit, listed.path) ?: "";
    const char *folder = files->folder ?: "";
    /* A folder that was mapped to a relative one starts the directories below it too. */
    if (*directory == '/' || is_inside(*directory ? directory : name, folder))
        folder = "";
    const char *parts[] = {folder, directory, name};
    size_t size = strlen(folder) + strlen(directory) + strlen(name) + USP_COUNT(parts);
    char *path = size <= PATH_MAX ? usp_arena_alloc(&files->unit->file->dwarf->arena, size) : NULL;
    char *end = path;
    for (size_t i = 0; path && i < USP_COUNT(parts); i++) {
        if (end > path && end[-1] != '/')
            *end++ = '/';
        end = stpcpy(end, parts[i]);
    }
    return path;
}

const char *usp_dwarf_source_path(struct usp_dwarf_source_files *files, uint64_t number)
{
    uint64_t index = index_of(files, number);
    if (index >= files->files.count)
        return NULL;
    if (!files->paths[index])
        files->paths[index] = make_path(files, index);
    return files->paths[index];
}

bool usp_dwarf_source_checksum(struct usp_dwarf_source_files *files, const char *path,
                               struct usp_md5 *md5)
{
    for (size_t i = 0; files->format.version >= 5 && i < files->files.count; i++) {
        if (strcmp(usp_dwarf_source_path(files, i) ?: "", path) != 0)
            continue;
        *md5 = item_at(files, &files->files, i).md5;
        return memcmp(md5, &(struct usp_md5){0}, sizeof *md5) != 0;
    }
    return false;
}
