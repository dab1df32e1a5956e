/* Every candidate is checked by the unit's id, so a wrong guess costs only the look. */
#include "symbol/dwarf/split.h"

#include "base/file.h"
#include "object/debug_file.h"
#include "symbol/dwarf/package.h"

enum {
    MOST_ANCESTORS = 8,
    MOST_UNITS = 4096, /* in one .dwo, with those of types */
    /* Each is mapped, and Linux allows 65,530 mappings. */
    MOST_DWO_FILES = 20000,
};

/* `file` may be NULL. */
static struct usp_dwarf_unit *find_in(struct usp_dwarf_file *file, struct usp_dwarf_unit *skeleton)
{
    uint64_t offset;
    for (size_t i = 0; file && i < MOST_UNITS && usp_dwarf_unit_start(file, i, &offset); i++) {
        struct usp_dwarf_unit *unit = usp_dwarf_unit_at(file, offset);
        if (!unit || !unit->has_code || unit->split_id != skeleton->split_id)
            continue;
        unit->skeleton = skeleton;
        struct usp_dwarf_entry root;
        if (unit->format.version < 5 && usp_dwarf_read_root(skeleton, &root))
            unit->range_lists_base = usp_dwarf_constant(&root, USP_AT_GNU_RANGES_BASE, 0);
        return unit;
    }
    return NULL;
}

/* Takes over `path`, which may be NULL. */
static struct usp_dwarf_file *open_split_file(struct usp_dwarf *dwarf, const char *root, char *path)
{
    struct usp_object *object = path ? usp_object_open_copying(root, path, 0, NULL, NULL) : NULL;
    free(path);
    return usp_dwarf_file_adopt(dwarf, object, true);
}

static void try_package(struct usp_dwarf_splits *splits, struct usp_dwarf *dwarf, const char *root,
                        char *path)
{
    struct usp_dwarf_file *file = open_split_file(dwarf, root, path);
    for (size_t i = 0; file && i < USP_MOST_PACKAGES; i++) {
        if (!splits->packages[i]) {
            splits->packages[i] = file;
            return;
        }
        const struct usp_object *known = splits->packages[i]->object;
        if (known->device == file->object->device && known->inode == file->object->inode)
            break;
    }
    if (file)
        usp_dwarf_file_drop_last(dwarf);
}

static void try_packages_beside(struct usp_dwarf_splits *splits, struct usp_dwarf *dwarf,
                                const char *root, const char *path)
{
    if (!path)
        return;
    try_package(splits, dwarf, root, usp_try_format("%s.dwp", path));
    const char *ending = strrchr(path, '.');
    if (ending && !strcmp(ending, ".debug"))
        try_package(splits, dwarf, root, usp_try_format("%.*s.dwp", (int)(ending - path), path));
}

static void find_packages(struct usp_dwarf_splits *splits, struct usp_dwarf *dwarf)
{
    splits->has_looked_for_packages = true;
    const struct usp_rooted_path owners[] = {splits->program, splits->debug_file};
    for (size_t i = 0; i < USP_COUNT(owners); i++) {
        USP_AUTO_FREE char *resolved =
            owners[i].path ? usp_resolve_in(owners[i].root, owners[i].path) : NULL;
        try_packages_beside(splits, dwarf, owners[i].root, owners[i].path);
        try_packages_beside(splits, dwarf, owners[i].root, resolved);
    }
    struct usp_rooted_path program = splits->program;
    if (!program.path)
        return;
    try_package(splits, dwarf, program.root,
                usp_try_format(USP_DEBUG_FOLDER "/%s.dwp", program.path));
    if (*splits->debug_file.root) /* a sysroot may be a plain folder of debug files */
        try_package(splits, dwarf, splits->debug_file.root,
                    usp_try_format("/%s.dwp", basename(program.path)));
}

/* Takes over `path`, which may be NULL. */
static struct usp_dwarf_unit *try_dwo(struct usp_dwarf_splits *splits,
                                      struct usp_dwarf_unit *skeleton, const char *root, char *path)
{
    struct usp_dwarf *dwarf = skeleton->file->dwarf;
    struct usp_dwarf_file *file = open_split_file(dwarf, root, path);
    struct usp_dwarf_unit *unit = find_in(file, skeleton);
    if (unit) {
        splits->last_dwo = file;
        splits->dwo_count++;
    } else if (file) {
        usp_dwarf_file_drop_last(dwarf);
    }
    return unit;
}

/*
 * A relative path counts from where the build ran, which is usually the program's folder or one
 * above it. If the build has moved, the .dwo has the same place below one of those, or lies beside
 * the program.
 */
static struct usp_dwarf_unit *search_near(struct usp_dwarf_splits *splits,
                                          struct usp_dwarf_unit *skeleton,
                                          struct usp_rooted_path owner, const char *name,
                                          const char *full_name)
{
    USP_AUTO_FREE char *folder = owner.path ? usp_resolve_in(owner.root, owner.path) : NULL;
    const char *endings[] = {full_name, name, strrchr(name, '/')};
    struct usp_dwarf_unit *unit = NULL;
    char *slash;
    for (unsigned up = 0; !unit && folder && up < MOST_ANCESTORS && (slash = strrchr(folder, '/'));
         up++) {
        *slash = '\0';
        for (size_t i = 0; !unit && i < USP_COUNT(endings); i++)
            if (i < 2 ? *endings[i] != '/' : endings[i] && !up)
                unit = try_dwo(splits, skeleton, owner.root,
                               usp_try_format("%s/%s", folder, endings[i]));
    }
    return unit;
}

static struct usp_dwarf_unit *find_dwo(struct usp_dwarf_splits *splits,
                                       struct usp_dwarf_unit *skeleton, const char *folder,
                                       const char *name)
{
    USP_AUTO_FREE char *full_name = usp_path_under(*name == '/' ? NULL : folder, name);
    if (!full_name || splits->dwo_count == MOST_DWO_FILES)
        return NULL;
    struct usp_rooted_path program = splits->program;
    struct usp_rooted_path debug_file = splits->debug_file;
    struct usp_dwarf_unit *unit = try_dwo(splits, skeleton, program.root, usp_try_strdup(full_name))
                                      ?: search_near(splits, skeleton, program, name, full_name);
    bool is_separate = !program.path || strcmp(program.root, debug_file.root) != 0 ||
                       strcmp(program.path, debug_file.path) != 0;
    return unit || !is_separate ? unit : search_near(splits, skeleton, debug_file, name, full_name);
}

static struct usp_dwarf_unit *find_split_unit(struct usp_dwarf_splits *splits,
                                              struct usp_dwarf_unit *skeleton)
{
    struct usp_dwarf_entry root;
    if (!usp_dwarf_read_root(skeleton, &root))
        return NULL;
    const char *name = usp_dwarf_string(skeleton, usp_dwarf_value(&root, USP_AT_DWO_NAME));
    const char *folder = usp_dwarf_string(skeleton, usp_dwarf_value(&root, USP_AT_COMP_DIR));
    if (!name)
        return NULL;
    if (!splits->has_looked_for_packages)
        find_packages(splits, skeleton->file->dwarf);
    struct usp_dwarf_unit *unit = find_in(splits->last_dwo, skeleton);
    for (size_t i = 0; !unit && i < USP_MOST_PACKAGES && splits->packages[i]; i++)
        unit = find_in(usp_dwarf_package_find(splits->packages[i], skeleton->split_id), skeleton);
    unit = unit ?: find_dwo(splits, skeleton, folder, name);
    if (!unit && !splits->missing)
        splits->missing = name;
    return unit;
}

struct usp_dwarf_unit *usp_dwarf_full_unit(struct usp_dwarf_splits *splits,
                                           struct usp_dwarf_unit *unit)
{
    if (USP_UNLIKELY(!unit->full))
        unit->full = find_split_unit(splits, unit) ?: unit;
    return unit->full;
}
