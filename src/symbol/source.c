#include "symbol/source.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/prefix.h"
#include "symbol/source_names.h"
#include "symbol/source_text.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    MOST_BYTES_READ = 256 << 20,
    MOST_LINES_KEPT = 16 << 20,
};

struct usp_sources {
    struct usp_binaries binaries;
    struct {
        char *key;
        struct usp_source *value;
    } * known;
    struct usp_arena text;
    size_t read_size;
    size_t line_count;
};

/* What is known of the text that ran. */
struct evidence {
    bool has_md5;
    struct usp_md5 md5;
    uint64_t time_ns;     /* the text was written before this Unix time; 0 if unknown */
    bool is_of_build;     /* that is the time of the build, not of the recording */
    bool may_be_compiled; /* long before the recording */
};

struct file {
    char *path; /* from our root, without links */
    uint8_t *data;
    size_t size;
    struct stat status;
    enum usp_source_state state;
    const char *remark;
};

struct usp_sources *usp_sources_create(const struct usp_search_path *search)
{
    struct usp_sources *sources = USP_NEW(struct usp_sources);
    sources->binaries.search = *search;
    sh_new_arena(sources->known);
    return sources;
}

void usp_sources_destroy(struct usp_sources *sources)
{
    if (!sources)
        return;
    for (size_t i = 0; i < shlenu(sources->known); i++) {
        arrfree(sources->known[i].value->lines);
        free(sources->known[i].value);
    }
    shfree(sources->known);
    usp_binaries_deinit(&sources->binaries);
    usp_arena_deinit(&sources->text);
    free(sources);
}

struct usp_binaries *usp_sources_binaries(struct usp_sources *sources)
{
    return &sources->binaries;
}

/* Node names an ES module by its URL. */
static char *path_of_url(const char *url)
{
    char *path = usp_strdup(url);
    char *to = path;
    for (const char *from = url + strlen("file://"); *from && !strchr("?#", *from); from++) {
        *to++ = *from;
        if (*from == '%' && isxdigit((uint8_t)from[1]) && isxdigit((uint8_t)from[2])) {
            to[-1] = (char)strtoul((char[]){from[1], from[2], '\0'}, NULL, 16);
            from += 2;
        }
    }
    *to = '\0';
    return path;
}

/* A class file names its source without the folders of its package. */
static char *path_in_package(const char *function, const char *file)
{
    const char *method = strrchr(function, '.') ?: function;
    const char *class = memrchr(function, '.', (size_t)(method - function));
    int length = class && !strchr(file, '/') ? (int)(class + 1 - function) : 0;
    char *path = usp_format("%.*s%s", length, function, file);
    for (int i = 0; i < length; i++)
        if (path[i] == '.')
            path[i] = '/';
    return path;
}

static char *path_of(const struct usp_source_query *query)
{
    if (!strcmp(query->kind, "java"))
        return path_in_package(query->function ?: "", query->file);
    return usp_starts_with(query->file, "file://") ? path_of_url(query->file)
                                                   : usp_strdup(query->file);
}

/* Adds the folders in which Maven, Gradle and most others keep a project's packages. */
static void add_java_candidates(const struct usp_search_path *search, const char *path,
                                struct usp_candidate **candidates)
{
    static const char *const folders[] = {"src/main/java",   "src/main/kotlin", "src/main/scala",
                                          "src/main/groovy", "src/test/java",   "src"};
    for (size_t i = 0; i <= arrlenu(search->directories); i++) {
        const char *project = i < arrlenu(search->directories) ? search->directories[i] : ".";
        for (size_t j = 0; j < USP_COUNT(folders); j++) {
            char *whole = usp_format("%s/%s/%s", project, folders[j], path);
            arrput(*candidates, ((struct usp_candidate){NULL, whole, true}));
        }
    }
}

static struct evidence gather_evidence(struct usp_sources *sources,
                                       const struct usp_source_query *query)
{
    struct evidence evidence = {.time_ns = sources->binaries.search.recorded_ns,
                                .may_be_compiled = !strcmp(query->kind, "java")};
    if (!query->binary.path)
        return evidence;
    const struct usp_binary *binary = usp_binaries_find(&sources->binaries, query->binary);
    evidence.has_md5 =
        binary->symbolizer &&
        usp_symbolizer_checksum(binary->symbolizer, query->address, query->file, &evidence.md5);
    /* A binary that was written after the recording is a copy, whose time says nothing. */
    evidence.is_of_build =
        binary->modified_ns && (!evidence.time_ns || binary->modified_ns <= evidence.time_ns);
    evidence.may_be_compiled = !evidence.is_of_build;
    if (evidence.is_of_build)
        evidence.time_ns = binary->modified_ns;
    return evidence;
}

/* Returns why the file is refused, or NULL. */
static const char *read_source(struct usp_sources *sources, const char *kind, const char *root,
                               const char *path, struct file *file)
{
    struct stat status;
    errno = 0;
    USP_AUTO_CLOSE int fd = usp_open_regular(root, path, NULL);
    if (fd < 0 || fstat(fd, &status) != 0)
        return errno == EACCES ? "may not be read by this user" : "is not a regular file";
    uint8_t start[128];
    ssize_t start_size = pread(fd, start, sizeof start, 0);
    if (!usp_is_source_name(kind, path) &&
        !usp_is_script_of(kind, (struct usp_bytes){start, (size_t)USP_MAX(start_size, 0)}))
        return "is not shown, as its name is not that of a source file";
    if (status.st_size > USP_LARGEST_SOURCE)
        return "is not shown, as it is larger than 16 MiB";
    if (sources->read_size > MOST_BYTES_READ || sources->line_count > MOST_LINES_KEPT)
        return "is not shown, as too much source has been read already";
    file->data = usp_zalloc((size_t)status.st_size + 1, 1);
    ssize_t size = pread(fd, file->data, (size_t)status.st_size, 0);
    if (size < 0)
        return "cannot be read";
    sources->read_size += file->size = (size_t)size;
    file->status = status;
    return memchr(file->data, 0, file->size) ? "is not shown, as it is not UTF-8 or Latin-1 text"
                                             : NULL;
}

/* A checkout gives every file a new time. It also makes the folder anew, which an edit does not. */
static bool folder_is_newer(const char *path, uint64_t time_ns)
{
    USP_AUTO_FREE char *folder = usp_format("%.*s", (int)(basename(path) - path), path);
    struct statx status;
    return statx(AT_FDCWD, folder, 0, STATX_BTIME, &status) == 0 && status.stx_mask & STATX_BTIME &&
           (uint64_t)status.stx_btime.tv_sec * USP_NS_PER_S + status.stx_btime.tv_nsec > time_ns;
}

static void judge(const struct evidence *evidence, bool is_other_host, bool has_moved,
                  struct file *file)
{
    bool is_newer = evidence->time_ns && usp_modified_ns(&file->status) > evidence->time_ns;
    file->state = USP_SOURCE_UNKNOWN;
    if (evidence->has_md5) {
        bool is_same =
            usp_source_has_md5((struct usp_bytes){file->data, file->size}, &evidence->md5);
        file->state = is_same ? USP_SOURCE_UNCHANGED : USP_SOURCE_CHANGED;
        file->remark = is_same ? NULL : "has changed since the build: its checksum differs";
    } else if (is_newer && (is_other_host || folder_is_newer(file->path, evidence->time_ns))) {
        file->remark = "is a later copy; whether it is the text that ran is unknown";
    } else if (is_newer) {
        file->state = USP_SOURCE_CHANGED;
        file->remark = evidence->is_of_build
                           ? "has changed since the build: it is newer than the binary"
                           : "has changed since the recording: it was written later";
    } else if (!evidence->time_ns || evidence->may_be_compiled || is_other_host || has_moved) {
        file->remark = "has no checksum; whether it is the text that ran is unknown";
    } else {
        file->state = USP_SOURCE_UNCHANGED;
    }
}

static void release(struct file *file)
{
    free(file->path);
    free(file->data);
}

static int merit(const struct file *file)
{
    static const int merits[] = {[USP_SOURCE_MISSING] = 1,
                                 [USP_SOURCE_CHANGED] = 2,
                                 [USP_SOURCE_UNKNOWN] = 3,
                                 [USP_SOURCE_UNCHANGED] = 4};
    return file->path ? merits[file->state] : 0;
}

/* Among files that are equally likely to be the right one, the first is taken. */
static struct file best_file(struct usp_sources *sources, const struct usp_source_query *query,
                             const struct usp_candidate *candidates)
{
    struct file best = {.remark = "was not found"};
    USP_EACH (candidate, candidates) {
        USP_AUTO_FREE char *resolved = usp_resolve_in(candidate->root, candidate->path);
        if (!resolved || best.state == USP_SOURCE_UNCHANGED)
            continue;
        struct file file = {.path = usp_path_under(candidate->root, resolved)};
        file.remark = read_source(sources, query->kind, candidate->root, resolved, &file);
        if (!file.remark) {
            struct evidence evidence = gather_evidence(sources, query);
            judge(&evidence, sources->binaries.search.is_other_host, candidate->has_moved, &file);
        }
        bool is_better = merit(&file) > merit(&best);
        release(is_better ? &best : &file);
        if (is_better)
            best = file;
    }
    return best;
}

static struct usp_source *load(struct usp_sources *sources, const struct usp_source_query *query,
                               const char *path)
{
    struct usp_candidate *candidates = usp_candidates(&sources->binaries.search, path);
    if (!strcmp(query->kind, "java"))
        add_java_candidates(&sources->binaries.search, path, &candidates);
    struct file file = best_file(sources, query, candidates);
    usp_candidates_destroy(candidates);

    struct usp_source *source = USP_NEW(struct usp_source);
    *source = (struct usp_source){.state = file.state, .remark = file.remark};
    if (file.state != USP_SOURCE_MISSING) {
        const struct usp_search_path *search = &sources->binaries.search;
        if (search->will_show)
            search->will_show(search->context, &file.status);
        source->path = usp_arena_string(&sources->text, file.path, strlen(file.path));
        source->lines = usp_source_lines((struct usp_bytes){file.data, file.size}, &sources->text);
        sources->line_count += arrlenu(source->lines);
    }
    release(&file);
    return source;
}

const struct usp_source *usp_source_find(struct usp_sources *sources,
                                         const struct usp_source_query *query)
{
    USP_AUTO_FREE char *path = path_of(query);
    USP_AUTO_FREE char *key =
        usp_format("%s\n%s\n%s\n%" PRIx64 "\n%s", query->kind, query->binary.path ?: "",
                   query->binary.build_id ?: "", query->binary.code_layout, path);
    struct usp_source *source = shget(sources->known, key);
    if (!source) {
        source = load(sources, query, path);
        shput(sources->known, key, source);
    }
    /* Kotlin numbers the lines of inlined functions on from the end of the file. */
    if (source->path && source->state != USP_SOURCE_CHANGED &&
        query->line > arrlenu(source->lines) + 1 && fnmatch("*.kt", path, 0) != 0) {
        source->state = USP_SOURCE_CHANGED;
        source->remark = "has changed: it is shorter than the text that ran";
    }
    return source;
}
