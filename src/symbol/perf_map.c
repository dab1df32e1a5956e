#include "symbol/perf_map.h"

#include "base/arena.h"
#include "base/file.h"
#include "base/intern.h"
#include "base/prefix.h"
#include "base/search.h"
#include "symbol/perf_map_file.h"
#include "symbol/stable_names.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

/* docs/limits.md states the limits. */
enum {
    MOST_MIB = 256,
    MOST_BYTES = MOST_MIB << 20,
    MOST_ENTRIES = 4000000,
    TAIL_SIZE = 64,
};

/* The last line that starts at an address. */
struct entry {
    uint64_t start;
    const char *name;
};

/* Addresses whose last line is the same. */
struct stretch {
    struct usp_range addresses;
    const char *name;
    uint32_t entry; /* the line has been replaced if this has another name */
};

/* What has been read of one file. */
struct contents {
    size_t size;
    size_t line_count;
    size_t entry_count;
    char tail[TAIL_SIZE]; /* the last bytes, by which a file that was written anew is known */
    struct entry *entries;
    struct usp_intern_set entry_set;
    struct stretch *stretches; /* sorted, without overlap */
    struct usp_arena names;
};

struct usp_perf_map {
    struct usp_perf_map_process process;
    struct usp_perf_map_file file; /* open while the process runs, to outlast its container */
    struct contents contents;
    struct usp_error problem;
};

struct usp_perf_map *usp_perf_map_create(const char *root, int32_t pid)
{
    struct usp_perf_map *map = USP_TRY_NEW(struct usp_perf_map);
    if (!map)
        return NULL;
    map->process = (struct usp_perf_map_process){.root = root, .pid = pid};
    map->file.fd = -1;
    return map;
}

static void forget(struct contents *contents)
{
    arrfree(contents->entries);
    arrfree(contents->stretches);
    usp_intern_deinit(&contents->entry_set);
    usp_arena_deinit(&contents->names);
    *contents = (struct contents){0};
}

static void close_file(struct usp_perf_map_file *file)
{
    usp_close_at(&file->fd);
    free(file->path);
    file->fd = -1;
    file->path = NULL;
}

void usp_perf_map_destroy(struct usp_perf_map *map)
{
    if (!map)
        return;
    close_file(&map->file);
    forget(&map->contents);
    free(map);
}

/* Takes two sorted stb_ds arrays, and returns one in which `newer` hides what it covers. */
static struct stretch *overlay(struct stretch *older, struct stretch *newer)
{
    struct stretch *both = NULL;
    size_t next = 0;
    uint64_t covered = 0;
    USP_EACH (old, older) {
        for (struct stretch rest = *old;;) {
            rest.addresses.start = USP_MAX(rest.addresses.start, covered);
            bool is_cut = next < arrlenu(newer) && newer[next].addresses.start < old->addresses.end;
            rest.addresses.end = is_cut ? newer[next].addresses.start : old->addresses.end;
            if (rest.addresses.start < rest.addresses.end)
                USP_TRY_PUT(both, rest);
            if (!is_cut)
                break;
            USP_TRY_PUT(both, newer[next]);
            covered = newer[next++].addresses.end;
        }
    }
    for (; next < arrlenu(newer); next++)
        USP_TRY_PUT(both, newer[next]);
    arrfree(older);
    arrfree(newer);
    return both;
}

static bool are_in_order(const struct stretch *lines, size_t count)
{
    for (size_t i = 1; i < count; i++)
        if (lines[i].addresses.start < lines[i - 1].addresses.end)
            return false;
    return true;
}

/* A merge sort, of one line or more, in which later lines hide earlier ones. */
/* NOLINTNEXTLINE(misc-no-recursion): each level halves the count */
static struct stretch *flatten(const struct stretch *lines, size_t count)
{
    if (!are_in_order(lines, count))
        return overlay(flatten(lines, count / 2), flatten(lines + count / 2, count - count / 2));
    struct stretch *copy = NULL;
    if (USP_TRY_RESIZE(copy, count))
        memcpy(copy, lines, count * sizeof *lines);
    return copy;
}

/* Reads a number and the blanks after it. */
static bool read_field(char **text, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(*text, &end, 16);
    bool is_number = isxdigit((unsigned char)**text) && !errno;
    *text = end + strspn(end, " \t");
    return is_number && *text > end;
}

/* `text` has no blanks around it. Returns its name, or NULL. */
static const char *parse_line(char *text, struct usp_range *addresses)
{
    uint64_t size;
    bool is_sound = read_field(&text, &addresses->start) && read_field(&text, &size) &&
                    !__builtin_add_overflow(addresses->start, size, &addresses->end);
    return is_sound ? text : NULL;
}

static char *trim(char *line, size_t length)
{
    while (length && strchr(" \t\r", line[length - 1]))
        length--;
    line[length] = '\0';
    line += usp_prefix_length(line, USP_BYTE_ORDER_MARK);
    return line + strspn(line, " \t");
}

static void add_line(struct usp_perf_map *map, char *text, struct stretch **lines)
{
    struct contents *contents = &map->contents;
    struct stretch line;
    const char *name = parse_line(text, &line.addresses);
    contents->line_count++;
    if (!name && *text && !*map->problem.message)
        usp_fail(&map->problem,
                 "%s: lines that are not 'START SIZE NAME' are skipped; the first is line %zu",
                 map->file.path, contents->line_count);
    if (!name || line.addresses.start == line.addresses.end)
        return;
    struct entry entry = {.start = line.addresses.start};
    usp_stabilise_java_name(text + (name - text));
    line.name = usp_arena_string(&contents->names, name, strlen(name));
    line.entry = USP_TRY_INTERN(&contents->entry_set, contents->entries, entry, sizeof entry.start);
    if (line.entry == USP_NOT_INTERNED)
        return;
    contents->entries[line.entry].name = line.name;
    contents->entry_count++;
    USP_TRY_PUT(*lines, line);
}

/* `text` has room for one more byte. Returns how much of it was used. */
static size_t add_lines(struct usp_perf_map *map, char *text, size_t size, bool is_finished)
{
    struct contents *contents = &map->contents;
    struct stretch *lines = NULL;
    size_t used = 0;
    while (used < size && contents->entry_count < MOST_ENTRIES) {
        const char *newline = memchr(text + used, '\n', size - used);
        if (!newline && !is_finished)
            break;
        size_t length = newline ? (size_t)(newline - text) - used : size - used;
        add_line(map, trim(text + used, length), &lines);
        used += newline ? length + 1 : length;
    }
    if (lines)
        contents->stretches = overlay(contents->stretches, flatten(lines, arrlenu(lines)));
    arrfree(lines);
    return used;
}

static void read_tail(const struct usp_perf_map *map, char tail[TAIL_SIZE])
{
    size_t size = USP_MIN(map->contents.size, TAIL_SIZE);
    memset(tail, 0, TAIL_SIZE);
    if (pread(map->file.fd, tail, size, (off_t)(map->contents.size - size)) < 0)
        usp_note_errno();
}

static void read_new_lines(struct usp_perf_map *map)
{
    struct contents *contents = &map->contents;
    size_t file_size = (size_t)map->file.status.st_size;
    size_t end = USP_MIN(file_size, MOST_BYTES);
    if (end > contents->size && contents->entry_count < MOST_ENTRIES) {
        USP_AUTO_FREE char *text = usp_try_realloc(NULL, end - contents->size + 1);
        ssize_t size =
            text ? pread(map->file.fd, text, end - contents->size, (off_t)contents->size) : -1;
        if (size < 0) {
            usp_note_errno();
            usp_fail(&map->problem, "%s: %s", map->file.path, strerror(errno));
            return;
        }
        /* While the process runs, a last line without its newline may be half written. */
        bool is_finished = !map->process.running && contents->size + (size_t)size == file_size;
        contents->size += add_lines(map, text, (size_t)size, is_finished);
        read_tail(map, contents->tail);
    }
    if (file_size > contents->size && (end < file_size || contents->entry_count == MOST_ENTRIES))
        usp_fail(&map->problem, "%s: only its first %d MiB or %d entries are read", map->file.path,
                 MOST_MIB, MOST_ENTRIES);
}

/* Returns whether a file is open: the one that now has the path, or else the one that had. */
static bool reopen(struct usp_perf_map *map)
{
    struct usp_perf_map_file file;
    struct usp_error refusal = {""};
    if (!usp_perf_map_file_open(&map->process, &file, &refusal)) {
        if (*refusal.message)
            map->problem = refusal;
        return map->file.fd >= 0 && fstat(map->file.fd, &map->file.status) == 0;
    }
    if (!usp_is_same_file(&file.status, &map->file.status))
        forget(&map->contents);
    close_file(&map->file);
    map->file = file;
    return true;
}

bool usp_perf_map_update(struct usp_perf_map *map)
{
    *map->problem.message = '\0';
    usp_perf_map_process_look(&map->process);
    if (!reopen(map))
        return false;
    char tail[TAIL_SIZE];
    read_tail(map, tail);
    if (memcmp(tail, map->contents.tail, sizeof tail) != 0)
        forget(&map->contents);
    size_t known_count = map->contents.entry_count;
    read_new_lines(map);
    if (!map->process.running)
        close_file(&map->file);
    return map->contents.entry_count > known_count;
}

void usp_perf_map_close(struct usp_perf_map *map)
{
    close_file(&map->file);
}

bool usp_perf_map_may_grow(const struct usp_perf_map *map)
{
    return map->process.running;
}

const char *usp_perf_map_problem(const struct usp_perf_map *map)
{
    return *map->problem.message ? map->problem.message : NULL;
}

const char *usp_perf_map_find(const struct usp_perf_map *map, uint64_t address)
{
    const struct stretch *stretch = USP_FLOOR(map->contents.stretches, address);
    if (!stretch || address >= stretch->addresses.end)
        return NULL;
    return map->contents.entries[stretch->entry].name == stretch->name ? stretch->name : NULL;
}
