/* The files that have been opened, and the limit on what they hold. */
#include "base/clock.h"
#include "base/file.h"
#include "symbol/api/names.h"

enum {
    /* So that the limit also bounds the number of files, each of which may take a mapping. */
    LEAST_MEMORY = 128 << 10,
    LOOKUPS_PER_COUNT = 1024,
};

struct usp_file_key usp_file_key_of(const struct stat *status, uint64_t offset)
{
    /* Any change to a file moves its st_ctime, which no program can set back. */
    return (struct usp_file_key){status->st_dev, status->st_ino, usp_nanoseconds(status->st_ctim),
                                 (uint64_t)status->st_size, .offset = offset};
}

static bool is_lost(const struct usp_names_file *file)
{
    return (file->files.binary && usp_object_is_lost(file->files.binary)) ||
           (file->files.debug_file && usp_object_is_lost(file->files.debug_file));
}

struct usp_names_file *usp_names_find_file(struct usp_names *names, const struct usp_file_key *key)
{
    for (size_t i = 0; i < arrlenu(names->files); i++) {
        struct usp_names_file *file = names->files[i];
        if (file->key.inode != key->inode ||
            memcmp(&file->key, key, USP_END_OF(struct usp_file_key, id)) != 0 || is_lost(file))
            continue;
        /* Those that are asked for often move to the front. */
        names->files[i] = names->files[i / 2];
        return names->files[i / 2] = file;
    }
    return NULL;
}

static void count_memory(struct usp_names_file *file)
{
    const struct usp_build_files *files = &file->files;
    size_t memory = (files->binary ? usp_object_memory(files->binary) : 0) +
                    (files->debug_file ? usp_object_memory(files->debug_file) : 0) +
                    (file->symbolizer ? usp_symbolizer_memory(file->symbolizer) : 0);
    file->names->memory -= file->memory;
    file->names->memory += file->memory = USP_MAX(memory, LEAST_MEMORY);
}

static void drop_symbolizer(struct usp_names_file *file)
{
    usp_symbolizer_destroy(file->symbolizer);
    file->symbolizer = NULL;
    file->lookup_count = 0;
    usp_object_forget_fetched(file->files.binary);
    usp_object_forget_fetched(file->files.debug_file);
    count_memory(file);
}

static void destroy_file(struct usp_names_file *file)
{
    file->names->memory -= file->memory;
    usp_symbolizer_destroy(file->symbolizer);
    usp_build_files_deinit(&file->files);
    free(file->path);
    free(file);
}

void usp_names_shrink(struct usp_names *names, size_t size, const struct usp_names_file *kept)
{
    while (names->memory > size) {
        struct usp_names_file **oldest = NULL;
        USP_EACH (file, names->files)
            if (*file != kept && (!(*file)->user_count || (*file)->symbolizer) &&
                (!oldest || (*file)->last_used < (*oldest)->last_used))
                oldest = file;
        if (!oldest)
            return;
        if ((*oldest)->user_count) {
            drop_symbolizer(*oldest);
        } else {
            destroy_file(*oldest);
            arrdelswap(names->files, oldest - names->files);
        }
    }
}

void usp_names_destroy_files(struct usp_names *names)
{
    USP_EACH (file, names->files)
        destroy_file(*file);
    arrfree(names->files);
}

struct usp_names_file *usp_names_add_file(struct usp_names *names, const struct usp_file_key *key,
                                          const char *path, struct usp_build_files files)
{
    struct usp_names_file *file = USP_TRY_NEW(struct usp_names_file);
    if (!file) {
        usp_build_files_deinit(&files);
        return NULL;
    }
    *file = (struct usp_names_file){names, *key, .files = files, .last_used = ++names->clock};
    file->files.path = file->path =
        usp_try_strdup(path ?: (files.binary ?: files.debug_file)->path);
    if (usp_has_failed() || !USP_TRY_PUT(names->files, file)) {
        if (!usp_memory_ran_out())
            usp_fail(&names->error, "%s: a file changed while it was being read", file->path);
        destroy_file(file);
        return NULL;
    }
    count_memory(file);
    usp_names_shrink(names, names->memory_limit, file);
    return file;
}

void usp_names_answer(struct usp_names *names, const struct usp_symbol *symbols, size_t count,
                      struct usp_names_result *result)
{
    for (size_t i = 0; i < count; i++)
        names->frames[i] =
            (struct usp_source_frame){symbols[i].function, symbols[i].file, symbols[i].line};
    result->frames = names->frames;
    result->frame_count = count;
    if (count && symbols[count - 1].function)
        result->unnamed = 0;
}

static size_t look_up(struct usp_names_file *file, uint64_t address,
                      struct usp_symbol symbols[USP_MAX_INLINED])
{
    const struct usp_names *names = file->names;
    if (!file->symbolizer) {
        struct usp_symbolizer_options options = {
            .root = names->sysroot,
            .lines = !(names->flags & USP_NAMES_NO_LINES),
            .downloads =
                names->flags & USP_NAMES_DEBUGINFOD ? USP_AWAIT_DOWNLOADS : USP_NO_DOWNLOADS,
        };
        file->symbolizer = usp_build_files_symbolizer(&file->files, options);
    }
    unsigned shortages = usp_descriptor_shortages;
    size_t count = file->symbolizer ? usp_symbolize(file->symbolizer, address, symbols) : 0;
    bool lacked_descriptor = usp_descriptor_shortages != shortages;
    if (lacked_descriptor)
        usp_fail_to_fetch();
    if (!usp_has_failed())
        return count;
    usp_fail(&file->names->error, "%s: %s", file->path,
             lacked_descriptor ? "no descriptor is free to open its debug files"
                               : "it or its debug file has been written to since it was opened");
    drop_symbolizer(file);
    return 0;
}

static void describe(const struct usp_names_file *file, struct usp_names_result *result)
{
    const struct usp_object *object = file->files.binary ?: file->files.debug_file;
    result->path = file->path;
    result->build_id = object->build_id.bytes;
    result->build_id_size = object->build_id.size;
    result->unnamed = USP_UNNAMED_NOT_CODE;
}

void usp_names_file_at_address(struct usp_names_file *file, uint64_t address,
                               struct usp_names_result *result)
{
    struct usp_names *names = file->names;
    describe(file, result);
    result->file_address = address;
    const struct usp_segment *segment =
        usp_object_segment(file->files.binary ?: file->files.debug_file, address);
    if (!segment || !segment->executable)
        return;
    file->last_used = ++names->clock;
    struct usp_symbol symbols[USP_MAX_INLINED];
    size_t count = look_up(file, address, symbols);
    /* A debug file that has changed can be looked for again. */
    if (usp_failures == USP_FAILED_FETCH && !is_lost(file)) {
        usp_failures = 0;
        count = look_up(file, address, symbols);
    }
    if (usp_has_failed())
        return;
    result->unnamed = USP_UNNAMED_NO_SYMBOL;
    result->problem = usp_symbolizer_problem(file->symbolizer);
    usp_names_answer(names, symbols, count, result);
    /* The first lookups read the most, and counting takes time for each .dwo file. */
    uint64_t done = ++file->lookup_count;
    if (!(done & (done - 1)) || done % LOOKUPS_PER_COUNT == 0) {
        count_memory(file);
        usp_names_shrink(names, names->memory_limit, file);
    }
}

void usp_names_file_at_offset(struct usp_names_file *file, uint64_t offset,
                              struct usp_names_result *result)
{
    uint64_t address;
    if (usp_build_files_address_of(&file->files, offset, &address))
        usp_names_file_at_address(file, address, result);
    else
        describe(file, result);
}
