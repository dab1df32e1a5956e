#include "symbol/build_files.h"

#include "base/alloc.h"
#include "object/code_layout.h"
#include "object/debug_file.h"
#include "object/function_order.h"

/* -1 for no file. */
static int worth(const struct usp_object *file)
{
    if (!file)
        return -1;
    return 2 * !!usp_object_section(file, ".debug_info") + !!usp_object_section(file, ".symtab");
}

void usp_build_files_offer(struct usp_build_files *files, struct usp_object *file)
{
    if (file && files->id.size && usp_build_id_matches(&file->build_id, &files->id) &&
        usp_code_layouts_match(usp_code_layout(file), files->code_layout) &&
        usp_function_order_fits(file, files->function_order)) {
        struct usp_object **kept = usp_object_has_code(file) ? &files->binary : &files->debug_file;
        if (worth(file) > worth(*kept)) {
            struct usp_object *worse = *kept;
            *kept = file;
            file = worse;
        }
    } else if (file && !files->refused) {
        files->refused = usp_try_strdup(file->path);
    }
    usp_object_destroy(file);
}

/* Takes over `path`, which may be NULL. */
static void try_path(struct usp_build_files *files, const char *root, char *path)
{
    if (path)
        usp_build_files_offer(files, usp_object_open_copying(root, path, 0, NULL, NULL));
    free(path);
}

void usp_build_files_search(struct usp_build_files *files, const char *root)
{
    if (!files->id.size)
        return;
    const char *path = files->path;
    if (path && *path != '[') {
        try_path(files, root, usp_try_strdup(path));
        try_path(files, root, usp_try_format("%s.debug", path));
        try_path(files, root, usp_try_format(USP_DEBUG_FOLDER "/%s", path));
        try_path(files, root, usp_try_format(USP_DEBUG_FOLDER "/%s.debug", path));
    }
    /* Without .debug, the name leads to the binary. The root may also be such a folder itself. */
    char id[USP_BUILD_ID_TEXT_SIZE];
    usp_build_id_text(&files->id, id);
    for (unsigned i = 0; i < (*root ? 4 : 2); i++)
        try_path(files, root,
                 usp_try_format("%s/.build-id/%.2s/%s%s", i < 2 ? USP_DEBUG_FOLDER : "", id, id + 2,
                                i % 2 ? ".debug" : ""));
    if (!*root)
        try_path(files, root, usp_perf_cache_path(&files->id, "elf"));
}

void usp_build_files_download(struct usp_build_files *files)
{
    if (!files->binary && !files->debug_file)
        usp_build_files_offer(files, usp_debuginfod_open(&files->id, &(struct usp_downloads){0}));
}

/*
 * objcopy closes up the offsets in a debug file. A linker puts each segment at the first offset
 * after the one before that agrees with its address, modulo its alignment.
 */
bool usp_build_files_address_of(const struct usp_build_files *files, uint64_t offset,
                                uint64_t *address)
{
    if (files->binary)
        return usp_object_address_of(files->binary, offset, address);
    uint64_t end = 0;
    USP_EACH (segment, files->debug_file->segments) {
        uint64_t start = end + (segment->addresses.start - end) % USP_MAX(segment->alignment, 1);
        end = start + (segment->addresses.end - segment->addresses.start);
        *address = segment->addresses.start + (offset - start);
        if (segment->executable && offset >= start && offset < end)
            return true;
    }
    return false;
}

struct usp_symbolizer *usp_build_files_symbolizer(struct usp_build_files *files,
                                                  struct usp_symbolizer_options options)
{
    if (files->binary)
        files->debug_file = usp_debug_file_if_fits(files->binary, files->debug_file);
    const struct usp_object *object = files->binary ?: files->debug_file;
    options.path = files->binary ? files->binary->path_in_root : files->path;
    options.debug_file = files->binary ? files->debug_file : NULL;
    return object ? usp_symbolizer_create(object, &options) : NULL;
}

void usp_build_files_deinit(struct usp_build_files *files)
{
    usp_object_destroy(files->binary);
    usp_object_destroy(files->debug_file);
    free(files->refused);
    files->binary = files->debug_file = NULL;
    files->refused = NULL;
}
