/* The public calls: checked arguments, and errors for failures. */
#include "symbol/api/names.h"

#include "api/sized.h"
#include "api/status.h"
#include "base/file.h"

enum {
    DEFAULT_MEMORY_LIMIT = 256 << 20,
    KNOWN_FLAGS = USP_NAMES_NO_LINES | USP_NAMES_DEBUGINFOD,
};

int usp_names_create(const struct usp_names_options *options, struct usp_names **names)
{
    USP_TRACK_FAILURES;
    struct usp_names_options own = {0};
    size_t first_size = USP_FIRST_SIZE(struct usp_names_options, reserved);
    int status = options ? usp_sized_read(options, first_size, &own, sizeof own) : USP_OK;
    if (status || !names || own.reserved)
        return status ?: USP_ERROR_ARGUMENT;
    if (own.flags & ~KNOWN_FLAGS)
        return USP_ERROR_TOO_NEW;
    struct usp_names *made = USP_TRY_NEW(struct usp_names);
    if (!made || !(made->sysroot = usp_try_strdup(own.sysroot ?: ""))) {
        free(made);
        return USP_ERROR_NO_MEMORY;
    }
    made->memory_limit = own.memory_limit ?: DEFAULT_MEMORY_LIMIT;
    made->flags = own.flags;
    *names = made;
    return USP_OK;
}

void usp_names_destroy(struct usp_names *names)
{
    if (!names)
        return;
    usp_names_forget_processes(names, true);
    usp_names_destroy_files(names);
    free(names->sysroot);
    free(names);
}

const char *usp_names_error(const struct usp_names *names, int status)
{
    bool has_cause = status == USP_ERROR_UNUSABLE || status == USP_ERROR_BUILD_ID;
    return names && has_cause ? names->error.message : usp_status_phrase(status);
}

int usp_names_trim(struct usp_names *names, size_t size)
{
    if (!names)
        return USP_ERROR_ARGUMENT;
    usp_names_forget_processes(names, false);
    usp_names_shrink(names, size, NULL);
    return USP_OK;
}

/* `path` may be NULL. */
static struct usp_file_key key_at(const struct usp_names *names, const char *path)
{
    struct stat status = {0};
    if (path)
        usp_stat_in(names->sysroot, path, &status);
    return usp_file_key_of(&status, UINT64_MAX);
}

static struct usp_names_file *open_by_path(struct usp_names *names, const char *path)
{
    struct usp_file_key key = key_at(names, path);
    struct usp_names_file *known = usp_names_find_file(names, &key);
    if (known || usp_has_failed())
        return known;
    struct usp_object *object =
        usp_object_open_copying(names->sysroot, path, 0, NULL, &names->error);
    if (!object)
        return NULL;
    /* The path may lead to another file by now. */
    key = usp_file_key_of(&(struct stat){.st_dev = object->device,
                                         .st_ino = object->inode,
                                         .st_ctim = object->changed,
                                         .st_size = (off_t)object->image.size},
                          UINT64_MAX);
    /* Its debug file is looked for later, when the host may have changed its folder. */
    USP_AUTO_FREE char *whole = *path == '/' || *names->sysroot ? NULL : usp_resolve_in("", path);
    if (whole)
        usp_object_place(object, "", whole);
    struct usp_build_files files = {.id = object->build_id};
    *(usp_object_has_code(object) ? &files.binary : &files.debug_file) = object;
    return usp_names_add_file(names, &key, path, files);
}

static struct usp_names_file *open_by_id(struct usp_names *names, struct usp_build_id id,
                                         const char *path, int *refusal)
{
    /* One id may be that of several files, so the one at the path is part of the key. */
    struct usp_file_key key = key_at(names, path);
    key.id = id;
    struct usp_names_file *known = usp_names_find_file(names, &key);
    if (known || usp_has_failed())
        return known;
    struct usp_build_files files = {.id = id, .path = path};
    usp_build_files_search(&files, names->sysroot);
    if (names->flags & USP_NAMES_DEBUGINFOD)
        usp_build_files_download(&files);
    if (files.binary || files.debug_file)
        return usp_names_add_file(names, &key, path, files);
    usp_build_files_deinit(&files);
    char text[USP_BUILD_ID_TEXT_SIZE];
    usp_build_id_text(&id, text);
    usp_fail(&names->error, "no binary or debug file with the build id %s was found", text);
    struct usp_object *other =
        path ? usp_object_open_copying(names->sysroot, path, 0, NULL, NULL) : NULL;
    if (other && !usp_build_id_check(&other->build_id, &id, other->path, &names->error))
        *refusal = USP_ERROR_BUILD_ID;
    usp_object_destroy(other);
    return NULL;
}

int usp_names_open(struct usp_names *names, const struct usp_names_file_options *options,
                   struct usp_names_file **file)
{
    USP_TRACK_FAILURES;
    struct usp_names_file_options own;
    size_t first_size = USP_FIRST_SIZE(struct usp_names_file_options, build_id_size);
    int status = usp_sized_read(options, first_size, &own, sizeof own);
    if (status || !names || !file || (own.build_id_size ? !own.build_id : !own.path))
        return status ?: USP_ERROR_ARGUMENT;
    struct usp_build_id id = usp_build_id_from((struct usp_bytes){own.build_id, own.build_id_size});
    int refusal = USP_ERROR_UNUSABLE;
    struct usp_names_file *found =
        id.size ? open_by_id(names, id, own.path, &refusal) : open_by_path(names, own.path);
    if (!found)
        return usp_status_unless_failed(refusal);
    found->user_count++;
    *file = found;
    return USP_OK;
}

void usp_names_close(struct usp_names_file *file)
{
    if (file)
        file->user_count--;
}

static bool is_sound(const struct usp_names_result *result)
{
    return usp_sized_is_sound(result, USP_FIRST_SIZE(struct usp_names_result, unnamed));
}

static int finish(bool is_done, const struct usp_names_result *own, struct usp_names_result *result)
{
    int status = usp_status_unless_failed(is_done ? USP_OK : USP_ERROR_UNUSABLE);
    if (!status)
        usp_sized_write(own, sizeof *own, result);
    return status;
}

int usp_names_at_address(struct usp_names_file *file, uint64_t address,
                         struct usp_names_result *result)
{
    if (!file || !is_sound(result))
        return USP_ERROR_ARGUMENT;
    USP_TRACK_FAILURES;
    struct usp_names_result own = {0};
    usp_names_file_at_address(file, address, &own);
    return finish(true, &own, result);
}

int usp_names_at_offset(struct usp_names_file *file, uint64_t offset,
                        struct usp_names_result *result)
{
    if (!file || !is_sound(result))
        return USP_ERROR_ARGUMENT;
    USP_TRACK_FAILURES;
    struct usp_names_result own = {0};
    usp_names_file_at_offset(file, offset, &own);
    return finish(true, &own, result);
}

int usp_names_in_process(struct usp_names *names, int32_t pid, uint64_t address,
                         struct usp_names_result *result)
{
    if (!names || pid <= 0 || !is_sound(result))
        return USP_ERROR_ARGUMENT;
    USP_TRACK_FAILURES;
    struct usp_names_result own = {0};
    return finish(usp_names_process_name(names, pid, address, &own), &own, result);
}

int usp_names_hold_process(struct usp_names *names, int32_t pid)
{
    if (!names || pid <= 0)
        return USP_ERROR_ARGUMENT;
    USP_TRACK_FAILURES;
    return usp_status_unless_failed(usp_names_process_hold(names, pid) ? USP_OK
                                                                       : USP_ERROR_UNUSABLE);
}

int usp_names_release_process(struct usp_names *names, int32_t pid)
{
    if (!names || pid <= 0)
        return USP_ERROR_ARGUMENT;
    usp_names_process_forget(names, pid);
    return USP_OK;
}
