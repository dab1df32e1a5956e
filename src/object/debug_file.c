/* The places are those of GDB's manual, "Debugging Information in Separate Files". */
#include "object/debug_file.h"

#include "base/alloc.h"
#include "base/cursor.h"
#include "object/code_layout.h"
#include "object/function_order.h"

#include <libdeflate.h>

/* A sparse file can be of any size at no cost, and a checksum reads it all. */
#define LARGEST_SUMMED (UINT64_C(4) << 30)

/* What goes before and after the object's own folder. */
static const struct {
    const char *before;
    const char *after;
} link_places[] = {{"", ""}, {"", ".debug/"}, {USP_DEBUG_FOLDER, ""}};

struct usp_object *usp_debug_file_open_if_id(const struct usp_build_id *id, const char *root,
                                             const char *path)
{
    struct usp_object *file = usp_object_open_copying(root, path, 0, NULL, NULL);
    if (file && usp_build_id_matches(id, &file->build_id))
        return file;
    usp_object_destroy(file);
    return NULL;
}

struct usp_object *usp_debug_file_open_by_id(const struct usp_build_id *id, const char *root)
{
    if (!id->size)
        return NULL;
    char text[USP_BUILD_ID_TEXT_SIZE];
    usp_build_id_text(id, text);
    USP_AUTO_FREE char *path =
        usp_try_format(USP_DEBUG_FOLDER "/.build-id/%.2s/%s.debug", text, text + 2);
    return path ? usp_debug_file_open_if_id(id, root, path) : NULL;
}

/* A debug file keeps a section's addresses, but not its bytes. */
static struct usp_range addresses_of(const struct usp_object *object, const char *name)
{
    USP_EACH (section, object->sections)
        if (!strcmp(section->name, name))
            return section->addresses;
    return (struct usp_range){0};
}

/* This is no part of the code layout, because some strip it. Its size changes with the frames. */
static bool has_other_eh_frame(const struct usp_object *object, const struct usp_object *file)
{
    struct usp_range ours = addresses_of(object, ".eh_frame");
    struct usp_range its = addresses_of(file, ".eh_frame");
    return ours.start < ours.end && its.start < its.end &&
           ours.end - ours.start != its.end - its.start;
}

struct usp_object *usp_debug_file_if_fits(const struct usp_object *object, struct usp_object *file)
{
    if (file && usp_code_layouts_match(usp_code_layout(object), usp_code_layout(file)) &&
        !has_other_eh_frame(object, file) && !usp_functions_are_reordered(object, file))
        return file;
    usp_object_destroy(file);
    return NULL;
}

static uint32_t checksum_of(const struct usp_object *file)
{
    uint8_t buffer[USP_PEEK_SIZE];
    uint32_t checksum = 0;
    size_t offset = 0;
    for (struct usp_bytes part; (part = usp_object_peek(file, file->image, offset, buffer)).size;
         offset += part.size)
        checksum = libdeflate_crc32(checksum, part.data, part.size);
    return checksum;
}

static bool belongs_to(const struct usp_object *file, const struct usp_object *object,
                       uint32_t checksum)
{
    /* A link often has the object's own name, and is meant for one of the other places. */
    if (file->device == object->device && file->inode == object->inode)
        return false;
    /* The checksum would read the whole file. */
    if (file->build_id.size && object->build_id.size)
        return usp_build_id_matches(&file->build_id, &object->build_id);
    return file->image.size <= LARGEST_SUMMED && checksum_of(file) == checksum;
}

static struct usp_object *open_by_link(const struct usp_object *object, const char *root,
                                       const char *path)
{
    const struct usp_section *link = usp_object_section(object, ".gnu_debuglink");
    if (!link)
        return NULL;
    struct usp_cursor cursor = usp_cursor_over(usp_object_fetch(object, link->bytes));
    const char *name = usp_read_string(&cursor);
    usp_skip(&cursor, -usp_cursor_offset(&cursor) % sizeof(uint32_t));
    uint32_t checksum = usp_read_u32(&cursor);
    if (cursor.failed)
        return NULL;

    const char *last_slash = strrchr(path, '/');
    int folder_length = last_slash ? (int)(last_slash + 1 - path) : 0;
    for (size_t i = 0; i < USP_COUNT(link_places); i++) {
        USP_AUTO_FREE char *candidate = usp_try_format(
            "%s%.*s%s%s", link_places[i].before, folder_length, path, link_places[i].after, name);
        if (!candidate)
            break;
        /* Unlike a name that a build id gives, this one serves every build. */
        struct usp_object *file = usp_debug_file_if_fits(
            object, usp_object_open_watched(root, candidate, USP_LARGEST_COPY, NULL));
        if (file && belongs_to(file, object, checksum))
            return file;
        usp_object_destroy(file);
    }
    return NULL;
}

struct usp_object *usp_debug_file_open(const struct usp_object *object, const char *root,
                                       const char *path)
{
    struct usp_object *file =
        usp_debug_file_if_fits(object, usp_debug_file_open_by_id(&object->build_id, root));
    if (!file && *object->root && strcmp(object->root, root) != 0)
        file = usp_debug_file_if_fits(object,
                                      usp_debug_file_open_by_id(&object->build_id, object->root));
    if (file)
        return file;
    /* A relative path says nothing of where the object was found. */
    return *path == '/' && !*object->root
               ? open_by_link(object, root, path)
               : open_by_link(object, object->root, object->path_in_root);
}

char *usp_perf_cache_path(const struct usp_build_id *build_id, const char *name)
{
    const char *cache = getenv("PERF_BUILDID_DIR");
    const char *home = getenv("HOME");
    if (build_id->size < 2 || (!cache && !home))
        return NULL;
    char text[USP_BUILD_ID_TEXT_SIZE];
    usp_build_id_text(build_id, text);
    return usp_try_format("%s%s/.build-id/%.2s/%s/%s", cache ? cache : home, cache ? "" : "/.debug",
                          text, text + 2, name);
}
