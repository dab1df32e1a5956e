#include "symbol/dwarf/supplement.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "base/file.h"
#include "object/compressed.h"
#include "object/debug_file.h"

#include <limits.h>

/* A path, and an id of that file. */
struct link {
    char path[PATH_MAX];
    struct usp_build_id id;
};

/* From GNU's .gnu_debugaltlink, or from DWARF 5's .debug_sup (section 7.3.6), which both have. */
static bool read_link(const struct usp_object *object, bool is_standard, struct link *link)
{
    const struct usp_section *section =
        usp_object_section(object, is_standard ? ".debug_sup" : ".gnu_debugaltlink");
    uint8_t contents[PATH_MAX];
    size_t size = section ? usp_section_expanded_size(object, section) : 0;
    if (!size || size > sizeof contents || !usp_section_expand(object, section, contents))
        return false;
    struct usp_cursor cursor = usp_cursor_over((struct usp_bytes){contents, size});
    usp_skip(&cursor, is_standard ? 3 : 0); /* the version, and which of the two this is */
    stpcpy(link->path, usp_read_string(&cursor));
    uint64_t id_size = is_standard ? usp_read_uleb(&cursor) : usp_cursor_left(&cursor);
    link->id = usp_build_id_from(usp_read_bytes(&cursor, id_size));
    return !cursor.failed;
}

/* Takes over `file`, which may be NULL. */
static struct usp_object *if_linked(struct usp_object *file, const struct link *link)
{
    struct link own;
    if (file &&
        usp_build_id_matches(&link->id, read_link(file, true, &own) ? &own.id : &file->build_id))
        return file;
    usp_object_destroy(file);
    return NULL;
}

/* A relative name counts from the debug file itself, not from a .build-id link to it. */
static struct usp_object *open_by_path(const struct usp_object *object, const char *root,
                                       const char *name)
{
    if (*name == '/')
        return usp_object_open_copying(*object->root ? object->root : root, name, 0, NULL, NULL);
    USP_AUTO_FREE char *resolved = usp_resolve_in(object->root, object->path_in_root);
    const char *own = resolved ?: object->path_in_root;
    const char *last_slash = strrchr(own, '/');
    USP_AUTO_FREE char *path =
        usp_try_format("%.*s%s", last_slash ? (int)(last_slash + 1 - own) : 0, own, name);
    return path ? usp_object_open_copying(object->root, path, 0, NULL, NULL) : NULL;
}

struct usp_object *usp_dwarf_supplement_open(const struct usp_object *object, const char *root,
                                             struct usp_downloads *downloads, bool *is_missing)
{
    struct link link;
    if (!read_link(object, false, &link) && !(read_link(object, true, &link) && *link.path))
        return NULL;
    struct usp_object *file = if_linked(open_by_path(object, root, link.path), &link)
                                  ?: usp_debug_file_open_by_id(&link.id, root);
    /* A sysroot may be a plain folder of debug files. */
    if (!file && *root)
        file = if_linked(usp_object_open_copying(root, basename(link.path), 0, NULL, NULL), &link);
    if (!file && *object->root)
        file = usp_debug_file_open_by_id(&link.id, object->root);
    file = file ?: usp_debuginfod_open(&link.id, downloads);
    *is_missing = !file;
    return file;
}
