#include "symbol/api/mappings.h"

#include "base/cursor.h"
#include "base/file.h"
#include "base/prefix.h"
#include "base/search.h"
#include "object/embedded.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    LARGEST_VDSO = 1 << 20,
    MOST_PIECES = 8, /* in which a file's code may have been copied */
    MOST_SEGMENTS = 16,
};

static void add_mapping(void *context, const struct usp_maps_line *line)
{
    struct usp_names_mappings *mappings = context;
    /* The reading has started again, or the mappings have changed meanwhile. */
    while (arrlenu(mappings->list) &&
           arrlast(mappings->list).line.addresses.end > line->addresses.start)
        (void)arrpop(mappings->list);
    struct usp_names_mapping mapping = {.line = *line};
    mapping.line.path = usp_arena_string(&mappings->text, line->path, strlen(line->path));
    if (mapping.line.path)
        USP_TRY_PUT(mappings->list, mapping);
}

bool usp_names_mappings_read(struct usp_names_mappings *mappings, int32_t pid,
                             struct usp_error *error)
{
    *mappings = (struct usp_names_mappings){.pid = pid, .tid = pid};
    if (usp_maps_read(pid, &mappings->tid, add_mapping, mappings) && !usp_has_failed())
        return true;
    int cause = errno == ENOENT ? ESRCH : errno;
    usp_fail(error, "the mappings of process %d: %s", pid,
             access("/proc/self", F_OK) ? "/proc is not mounted" : strerror(cause));
    usp_names_mappings_deinit(mappings);
    return false;
}

void usp_names_mappings_deinit(struct usp_names_mappings *mappings)
{
    USP_EACH (mapping, mappings->list)
        usp_names_close(mapping->file);
    arrfree(mappings->list);
    usp_arena_deinit(&mappings->text);
}

struct usp_names_mapping *usp_names_mapping_at(const struct usp_names_mappings *mappings,
                                               uint64_t address)
{
    struct usp_names_mapping *mapping = USP_FLOOR(mappings->list, address);
    return mapping && mapping->line.executable && address < mapping->line.addresses.end ? mapping
                                                                                        : NULL;
}

bool usp_names_mapping_is_current(const struct usp_names_mappings *mappings,
                                  const struct usp_maps_line *line)
{
    char link[USP_PROC_PATH_SIZE];
    char path[PATH_MAX];
    usp_maps_link(mappings->tid, line->addresses, link);
    ssize_t length = line->inode ? readlink(link, path, sizeof path) : -1;
    return length == (ssize_t)strlen(line->path) && !memcmp(path, line->path, (size_t)length);
}

static bool is_vdso(const struct usp_maps_line *line)
{
    return !strcmp(line->path, "[vdso]");
}

/* A memfd may hold a whole library, but mostly holds a JIT's code. */
bool usp_names_mapping_has_file(const struct usp_maps_line *line)
{
    return !usp_path_is_anonymous(line->path) && !usp_starts_with(line->path, "/memfd:");
}

static bool read_memory(int32_t tid, uint64_t address, size_t size, void *out)
{
    struct iovec local = {out, size};
    struct iovec remote = {(void *)address, size}; /* NOLINT(performance-no-int-to-ptr) */
    return process_vm_readv(tid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

/* All processes of one word size have the same, and ours needs no permission. */
static struct usp_names_file *open_vdso(struct usp_names *names, int32_t tid,
                                        struct usp_range addresses)
{
    bool is_like_ours = addresses.end > UINT32_MAX;
    struct usp_file_key key = {.device = UINT64_MAX, .inode = is_like_ours};
    struct usp_names_file *known = usp_names_find_file(names, &key);
    if (known)
        return known;
    size_t size = USP_MIN(addresses.end - addresses.start, LARGEST_VDSO);
    void *image = is_like_ours ? NULL : usp_try_realloc(NULL, size);
    if (!is_like_ours && (!image || !read_memory(tid, addresses.start, size, image))) {
        usp_fail(&names->error, "[vdso]: %s", strerror(errno));
        free(image);
        return NULL;
    }
    struct usp_build_files files = {
        .binary = image ? usp_object_from_memory("[vdso]", image, size, &names->error)
                        : usp_object_open_vdso(&names->error)};
    return files.binary ? usp_names_add_file(names, &key, "[vdso]", files) : NULL;
}

/* Whether the process sees the same files as this one. */
static bool has_our_root(int32_t tid, const char *root)
{
    char mounts[USP_PROC_PATH_SIZE];
    snprintf(mounts, sizeof mounts, "/proc/%d/ns/mnt", tid);
    const char *paths[] = {"/", root, "/proc/self/ns/mnt", mounts};
    struct stat found[USP_COUNT(paths)];
    for (size_t i = 0; i < USP_COUNT(paths); i++)
        if (stat(paths[i], &found[i]) != 0)
            return true;
    return usp_is_same_file(&found[0], &found[1]) && usp_is_same_file(&found[2], &found[3]);
}

static bool has_code_at(const struct usp_object *object, uint64_t offset)
{
    USP_EACH (segment, object->segments)
        if (offset + USP_LARGEST_PAGE > segment->offset &&
            offset < segment->offset + segment->bytes.size)
            return true;
    return false;
}

static struct usp_object *open_object(struct usp_rooted_path way, const struct usp_maps_line *line,
                                      struct usp_error *error)
{
    struct usp_object *object = usp_object_open_copying(way.root, way.path, 0, NULL, NULL);
    if (object && has_code_at(object, line->offset))
        return object;
    usp_fail(error, "%s: it may not be read, or has no library where it was mapped", line->path);
    usp_object_destroy(object);
    bool may_be_archive = line->offset && line->executable && usp_names_mapping_has_file(line);
    return may_be_archive ? usp_embedded_open_at(way.root, way.path, line->offset) : NULL;
}

/* map_files reaches even a deleted file, but needs root. Devices differ on overlayfs. */
static struct usp_names_file *open_file(struct usp_names *names, int32_t tid,
                                        const struct usp_maps_line *line)
{
    char link[USP_PROC_PATH_SIZE];
    char root[USP_PROC_PATH_SIZE];
    char program[USP_PROC_PATH_SIZE];
    usp_maps_link(tid, line->addresses, link);
    snprintf(root, sizeof root, "/proc/%d/root", tid);
    snprintf(program, sizeof program, "/proc/%d/exe", tid);
    const struct usp_rooted_path ways[] = {
        {NULL, link}, {root, line->path}, {NULL, line->path}, {NULL, program}};
    const struct usp_rooted_path *way = ways;
    struct stat status;
    while (!usp_stat_in(way->root, way->path, &status) || status.st_ino != line->inode) {
        if (++way == ways + USP_COUNT(ways)) {
            usp_fail(&names->error, "%s: it has gone, or may not be read", line->path);
            return NULL;
        }
    }
    struct usp_file_key key = usp_file_key_of(&status, line->offset);
    struct usp_names_file *known = usp_names_find_file(names, &key);
    if (known || usp_has_failed())
        return known;
    struct usp_build_files files = {.binary = open_object(*way, line, &names->error)};
    if (files.binary && files.binary->inode != line->inode) {
        usp_fail(&names->error, "%s: it was replaced while it was being opened", line->path);
        usp_build_files_deinit(&files);
    }
    if (!files.binary)
        return NULL;
    usp_object_place(files.binary, has_our_root(tid, root) ? "" : root, line->path);
    return usp_names_add_file(names, &key, line->path, files);
}

static bool page_is_equal(int32_t tid, uint64_t address, const struct usp_object *object,
                          struct usp_bytes code)
{
    uint8_t ours[USP_SMALLEST_PAGE];
    uint8_t theirs[USP_SMALLEST_PAGE];
    code = usp_slice_up_to(code, 0, sizeof ours);
    return code.size && usp_object_copy_out(object, code, ours) &&
           read_memory(tid, address, code.size, theirs) && !memcmp(ours, theirs, code.size);
}

/* Whether both ends of the mapping hold the file's code, if that is loaded with this bias. */
static bool holds_copy(int32_t tid, const struct usp_object *object, uint64_t bias,
                       struct usp_maps_line *line)
{
    struct usp_range addresses = {line->addresses.start - bias, line->addresses.end - bias};
    USP_EACH (segment, object->segments) {
        struct usp_range common = usp_range_within(segment->addresses, addresses);
        if (!segment->executable || common.start >= common.end)
            continue;
        uint64_t last = USP_MAX(common.start, (common.end - 1) & -USP_SMALLEST_PAGE);
        if (!page_is_equal(tid, common.start + bias, object,
                           usp_object_bytes_at(object, common.start)) ||
            !page_is_equal(tid, last + bias, object, usp_object_bytes_at(object, last)))
            return false;
        line->offset = addresses.start - segment->addresses.start + segment->offset;
        return true;
    }
    return false;
}

/* A page of the file may belong to two segments, so each is tried as the one that `part` maps. */
static bool holds_copy_beside(int32_t tid, const struct usp_object *object,
                              const struct usp_maps_line *part, struct usp_maps_line *line)
{
    uint64_t part_end = part->offset + (part->addresses.end - part->addresses.start);
    for (size_t i = 0; i < USP_MIN(arrlenu(object->segments), MOST_SEGMENTS); i++) {
        const struct usp_segment *segment = &object->segments[i];
        uint64_t bias =
            part->addresses.start - part->offset - (segment->addresses.start - segment->offset);
        if (segment->executable == part->executable && segment->offset < part_end &&
            part->offset < segment->offset + segment->bytes.size &&
            holds_copy(tid, object, bias, line))
            return true;
    }
    return false;
}

/*
 * Programs copy their code to huge pages at the same address, so the file's other parts lie next to
 * it. `step` is -1 to look below the mapping, and 1 to look above.
 */
static struct usp_names_file *open_original(struct usp_names *names,
                                            const struct usp_names_mappings *mappings,
                                            struct usp_names_mapping *mapping, int step)
{
    ptrdiff_t index = mapping - mappings->list + step;
    for (unsigned i = 0; i < MOST_PIECES && index >= 0 && index < arrlen(mappings->list);
         i++, index += step) {
        const struct usp_maps_line *part = &mappings->list[index].line;
        /* The loader leaves unreadable mappings between segments, with offsets that mean nothing.
         */
        if (!part->readable || !usp_names_mapping_has_file(part) || is_vdso(part))
            continue;
        struct usp_names_file *file = open_file(names, mappings->tid, part);
        if (file)
            return holds_copy_beside(mappings->tid, file->files.binary, part, &mapping->line)
                       ? file
                       : NULL;
    }
    return NULL;
}

struct usp_names_file *usp_names_mapping_file(struct usp_names *names,
                                              const struct usp_names_mappings *mappings,
                                              struct usp_names_mapping *mapping)
{
    if (is_vdso(&mapping->line))
        return open_vdso(names, mappings->tid, mapping->line.addresses);
    struct usp_names_file *file = usp_path_is_anonymous(mapping->line.path)
                                      ? NULL
                                      : open_file(names, mappings->tid, &mapping->line);
    if ((file && !file->files.binary->cut) || usp_has_failed())
        return file;
    struct usp_error error = names->error;
    bool is_cut = file;
    file =
        open_original(names, mappings, mapping, -1) ?: open_original(names, mappings, mapping, 1);
    if (!file)
        names->error = error;
    /* The search may have pushed that file out of the cache. */
    return !file && is_cut ? open_file(names, mappings->tid, &mapping->line) : file;
}
