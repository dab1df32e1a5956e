#include "symbol/jitdump.h"

#include "base/arena.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/prefix.h"
#include "base/search.h"
#include "symbol/jitdump_index.h"
#include "symbol/stable_names.h"

#include <unistd.h>

enum {
    MAGIC = 0x4a695444,
    HEADER_SIZE = 40,
    FLAG_ARCH_TIMESTAMP = 1,
    RECORD_HEADER_SIZE = 16,
    CODE_LOAD = 0,
    CODE_MOVE = 1,
    CODE_DEBUG_INFO = 2,
    LAST_KNOWN_RECORD = 4,
    LOAD_FIELDS = 40, /* their size */
};

/* docs/limits.md states the limits. */
enum {
    WINDOW_SIZE = 256 << 10,
    LONGEST_NAME = 4096,
    LARGEST_LINE_TABLE = 16 << 20,
    MOST_KEPT_BYTES = 256 << 20,
    MOST_RECORDS = 16000000,
};

/*
 * perf puts each function in an ELF file, after a header of this size. V8, LLVM and Erlang add that
 * to the address of each line, though the format does not say so. V8 signs the header's padding.
 */
enum {
    ELF_HEADER_SIZE = 0x40
};
#define V8_PADDING 0xdeadbeef

struct usp_jit_line {
    uint64_t offset; /* in the function */
    const char *file;
    uint32_t line;
};

struct line_table {
    const struct usp_jit_line *lines;
    uint32_t count;
};

struct usp_jitdump {
    int fd;
    uint64_t next;      /* the offset of the first record that has not been read */
    uint64_t file_size; /* at the last update */
    size_t record_count;
    struct usp_jitdump_status status;
    int32_t own_pid;
    bool has_shifted_lines;
    bool has_plain_lines; /* which overrules that */

    struct usp_jit_index index;
    struct usp_map by_code_index; /* to the function's number */
    struct line_table *tables;    /* stb_ds array */
    struct usp_map waiting;       /* from an address to 1 + the table for its next function */
    struct usp_arena kept;
    const char *last_file;
};

/* The bytes that one update has in memory. */
struct window {
    uint8_t *bytes; /* stb_ds array */
    uint64_t offset;
};

int32_t usp_jitdump_pid_in_path(const char *path)
{
    const char *slash = strrchr(path, '/');
    size_t start = slash ? usp_prefix_length(slash, "/jit-") : 0;
    if (!start)
        return 0;
    char *end;
    long pid = strtol(slash + start, &end, 10);
    bool is_dump = !strcmp(end, ".dump") || !strcmp(end, ".dump (deleted)");
    return is_dump && pid > 0 && pid <= INT32_MAX ? (int32_t)pid : 0;
}

struct usp_jitdump *usp_jitdump_create(int fd)
{
    struct usp_jitdump *dump = USP_TRY_NEW(struct usp_jitdump);
    if (dump)
        dump->fd = fd;
    else
        close(fd);
    return dump;
}

void usp_jitdump_set_file(struct usp_jitdump *dump, int fd)
{
    usp_close_at(&dump->fd);
    dump->fd = fd;
}

void usp_jitdump_destroy(struct usp_jitdump *dump)
{
    if (!dump)
        return;
    usp_close_at(&dump->fd);
    usp_jit_index_deinit(&dump->index);
    usp_map_deinit(&dump->by_code_index);
    usp_map_deinit(&dump->waiting);
    arrfree(dump->tables);
    usp_arena_deinit(&dump->kept);
    free(dump);
}

/* Returns none if they cannot be read now. The file is not mapped, since it may shrink. */
static struct usp_bytes read_at(const struct usp_jitdump *dump, struct window *window,
                                uint64_t offset, size_t size)
{
    struct usp_bytes held = {window->bytes, arrlenu(window->bytes)};
    if (usp_slice(held, offset - window->offset, size).size == size)
        return usp_slice(held, offset - window->offset, size);
    size_t wanted = USP_MAX(size, USP_MIN(dump->file_size - offset, (uint64_t)WINDOW_SIZE));
    window->offset = offset;
    if (USP_TRY_RESIZE(window->bytes, wanted) &&
        usp_read_fully(dump->fd, offset, wanted, window->bytes))
        return (struct usp_bytes){window->bytes, size};
    USP_CLEAR(window->bytes);
    return (struct usp_bytes){0};
}

static bool read_header(struct usp_jitdump *dump, struct window *window)
{
    struct usp_cursor header = usp_cursor_over(read_at(dump, window, 0, HEADER_SIZE));
    uint32_t magic = usp_read_u32(&header);
    usp_read_u32(&header); /* the version, which writers disagree on */
    uint32_t size = usp_read_u32(&header);
    usp_read_u32(&header); /* the machine */
    dump->has_shifted_lines = usp_read_u32(&header) == V8_PADDING;
    usp_skip(&header, sizeof(uint32_t) + sizeof(uint64_t)); /* the pid, and a time on any clock */
    dump->status.counts_cycles = usp_read_u64(&header) & FLAG_ARCH_TIMESTAMP;
    if (header.failed)
        return false;
    if (magic != MAGIC || size < HEADER_SIZE)
        dump->status.problem = "it is no little-endian jitdump";
    dump->next = size;
    return !dump->status.problem;
}

static bool add_function(struct usp_jitdump *dump, struct usp_jit_function function,
                         uint64_t code_index)
{
    if (function.addresses.start >= function.addresses.end)
        return true;
    if (!usp_jit_index_has_room(&dump->index, function.addresses, dump->file_size)) {
        dump->status.problem = "it has too much code, so only its start is read";
        return true;
    }
    /* Threads take their times before their turns to write. */
    function.loaded = USP_MAX(function.loaded, dump->status.last_time);
    function.left = UINT64_MAX;
    const uint64_t *known = usp_map_find(&dump->by_code_index, code_index);
    if (!usp_map_put(&dump->by_code_index, code_index, known ? *known : 0) ||
        !usp_jit_index_add(&dump->index, function))
        return false;
    dump->status.first_time =
        dump->status.function_count ? dump->status.first_time : function.loaded;
    dump->status.last_time = function.loaded;
    *usp_map_find(&dump->by_code_index, code_index) = ++dump->status.function_count;
    return true;
}

static void judge_lines(struct usp_jitdump *dump, const struct usp_jit_function *function)
{
    uint64_t first = function->lines[0].offset;
    uint64_t last = function->lines[function->line_count - 1].offset;
    dump->has_plain_lines |= first < ELF_HEADER_SIZE;
    dump->has_shifted_lines |=
        first == ELF_HEADER_SIZE || last > function->addresses.end - function->addresses.start;
}

static bool is_repeated(const struct usp_jitdump *dump, const struct usp_jit_function *function,
                        uint64_t code_index)
{
    const uint64_t *number = usp_map_find(&dump->by_code_index, code_index);
    const struct usp_jit_function *known =
        number && *number ? &dump->index.functions[*number - 1] : NULL;
    return known && known->addresses.start == function->addresses.start &&
           known->pid == function->pid && known->loaded >= function->loaded &&
           !strcmp(known->name, function->name);
}

/* This and the next two return false if memory ran out. A malformed record is skipped. */
static bool read_load(struct usp_jitdump *dump, struct usp_cursor body, uint64_t time,
                      uint64_t record_size)
{
    int32_t pid = (int32_t)usp_read_u32(&body);
    usp_skip(&body, sizeof(uint32_t) + sizeof(uint64_t)); /* the thread, and the mapping */
    struct usp_jit_function function = {.addresses.start = usp_read_u64(&body), .loaded = time};
    uint64_t size = usp_read_u64(&body);
    uint64_t code_index = usp_read_u64(&body);
    size_t length = strnlen((const char *)body.next, usp_cursor_left(&body));
    if (!length)
        return true;
    char *name = usp_arena_string(&dump->kept, (const char *)body.next, length);
    if (!name)
        return false;
    usp_stabilise_java_name(name);
    function.name = name;
    function.addresses.end = function.addresses.start + size;
    dump->own_pid = dump->status.function_count ? dump->own_pid : pid;
    function.pid = pid == dump->own_pid ? 0 : pid;
    uint64_t code_start = RECORD_HEADER_SIZE + usp_cursor_offset(&body) + length + 1;
    if (length < usp_cursor_left(&body) && size <= record_size - code_start)
        function.code_offset = dump->next + code_start;
    uint64_t *table = usp_map_find(&dump->waiting, function.addresses.start);
    if (table && *table) {
        function.lines = dump->tables[*table - 1].lines;
        function.line_count = dump->tables[*table - 1].count;
        judge_lines(dump, &function);
    }
    if (!is_repeated(dump, &function, code_index) && !add_function(dump, function, code_index))
        return false;
    if (table)
        *table = 0;
    return true;
}

static bool read_move(struct usp_jitdump *dump, struct usp_cursor body, uint64_t time)
{
    usp_skip(&body, 2 * sizeof(uint32_t) + sizeof(uint64_t)); /* the ids, and the mapping */
    uint64_t old_address = usp_read_u64(&body);
    uint64_t new_address = usp_read_u64(&body);
    usp_read_u64(&body); /* the size, which cannot change */
    uint64_t code_index = usp_read_u64(&body);
    const uint64_t *known = usp_map_find(&dump->by_code_index, code_index);
    size_t number = known && !body.failed ? *known : 0;
    if (!number || dump->index.functions[number - 1].addresses.start != old_address)
        return true;
    struct usp_jit_function moved = dump->index.functions[number - 1];
    moved.addresses =
        (struct usp_range){new_address, new_address + (moved.addresses.end - old_address)};
    moved.loaded = time;
    if (!add_function(dump, moved, code_index))
        return false;
    struct usp_jit_function *old = &dump->index.functions[number - 1];
    old->left = USP_MIN(old->left, dump->status.last_time);
    return true;
}

/* Most lines have the file of the one before, for which the name "\xff" also stands. */
static const char *keep_file(struct usp_jitdump *dump, const char *name)
{
    if (!dump->last_file || (strcmp(name, dump->last_file) != 0 && strcmp(name, "\xff") != 0))
        dump->last_file = usp_arena_string(&dump->kept, name, strnlen(name, LONGEST_NAME));
    return dump->last_file;
}

static bool read_lines(struct usp_jitdump *dump, struct usp_cursor body)
{
    enum {
        SMALLEST_ENTRY = 17
    };
    uint64_t start = usp_read_u64(&body);
    uint64_t count = usp_read_u64(&body);
    if (!count || count > usp_cursor_left(&body) / SMALLEST_ENTRY)
        return true;
    struct usp_jit_line *lines = usp_arena_alloc(&dump->kept, count * sizeof *lines);
    for (uint64_t i = 0; lines && i < count; i++) {
        lines[i].offset = usp_read_u64(&body) - start;
        lines[i].line = usp_read_u32(&body);
        usp_read_u32(&body); /* the column */
        lines[i].file = keep_file(dump, usp_read_string(&body));
    }
    if (lines)
        usp_sort_by_start(lines, count, sizeof *lines);
    if (usp_has_failed() || body.failed)
        return !usp_has_failed();
    return USP_TRY_PUT(dump->tables, (struct line_table){lines, (uint32_t)count}) &&
           usp_map_put(&dump->waiting, start, arrlenu(dump->tables));
}

static bool is_plausible(const struct usp_jitdump *dump, uint32_t type, uint32_t size,
                         uint64_t time)
{
    enum {
        LONGEST_PAUSE_BITS = 56 /* two years of nanoseconds */
    };
    const struct usp_jitdump_status *status = &dump->status;
    bool is_timely = !status->function_count ||
                     (time >= status->first_time / 2 &&
                      time / 2 <= status->last_time / 2 + USP_BIT(LONGEST_PAUSE_BITS - 1));
    return size >= RECORD_HEADER_SIZE && (is_timely || (type <= LAST_KNOWN_RECORD && !time));
}

/*
 * When a writer that uses stdio forks, as CPython does, both processes flush what was in its
 * buffer. The second copy starts in the middle of a record. Returns false if no function follows
 * yet.
 */
static bool skip_to_load(struct usp_jitdump *dump, struct window *window, bool may_be_unfinished)
{
    enum {
        REACH = WINDOW_SIZE / 2,
        START_SIZE = RECORD_HEADER_SIZE + LOAD_FIELDS
    };
    size_t size = USP_MIN(dump->file_size - dump->next, (uint64_t)REACH);
    struct usp_bytes bytes = read_at(dump, window, dump->next, size);
    bool is_blank = true; /* as a writer that maps its file leaves the rest */
    for (size_t at = 1; at + START_SIZE <= bytes.size; at++) {
        struct usp_cursor record = usp_cursor_at(bytes, at);
        is_blank &= !bytes.data[at];
        uint32_t type = usp_read_u32(&record);
        uint32_t record_size = usp_read_u32(&record);
        uint64_t time = usp_read_u64(&record);
        if (type == CODE_LOAD && record_size > START_SIZE && time &&
            is_plausible(dump, type, record_size, time) && dump->status.function_count &&
            (int32_t)usp_read_u32(&record) == dump->own_pid) {
            dump->next += at;
            dump->record_count++;
            return true;
        }
    }
    if (bytes.size == REACH && !is_blank && !may_be_unfinished)
        dump->status.problem = "it is damaged, so only its start is read";
    return false;
}

/* Returns false if it has to wait for more, or cannot go on. */
static bool read_record(struct usp_jitdump *dump, struct window *window)
{
    uint64_t left = dump->file_size - dump->next;
    struct usp_cursor header = usp_cursor_over(
        left < RECORD_HEADER_SIZE ? (struct usp_bytes){0}
                                  : read_at(dump, window, dump->next, RECORD_HEADER_SIZE));
    uint32_t type = usp_read_u32(&header);
    uint32_t size = usp_read_u32(&header);
    uint64_t time = usp_read_u64(&header);
    if (dump->kept.size > MOST_KEPT_BYTES || dump->record_count >= MOST_RECORDS)
        dump->status.problem = "it is too large, so only its start is read";
    if (header.failed || dump->status.problem)
        return false;
    if (!is_plausible(dump, type, size, time) || size > left)
        return skip_to_load(dump, window, is_plausible(dump, type, size, time));
    size_t wanted = type == CODE_DEBUG_INFO ? size <= LARGEST_LINE_TABLE ? size : 0
                    : type <= CODE_MOVE     ? LOAD_FIELDS + LONGEST_NAME
                                            : 0;
    wanted = USP_MIN(wanted, (size_t)size - RECORD_HEADER_SIZE);
    struct usp_bytes bytes = read_at(dump, window, dump->next + RECORD_HEADER_SIZE, wanted);
    struct usp_cursor body = usp_cursor_over(bytes);
    if (bytes.size != wanted || (type == CODE_LOAD && !read_load(dump, body, time, size)) ||
        (type == CODE_MOVE && !read_move(dump, body, time)) ||
        (type == CODE_DEBUG_INFO && !read_lines(dump, body)))
        return false;
    dump->next += size;
    dump->record_count++;
    return !dump->status.problem;
}

void usp_jitdump_update(struct usp_jitdump *dump)
{
    struct stat status;
    if (dump->status.problem || fstat(dump->fd, &status) != 0)
        return;
    struct window window = {0};
    dump->file_size = (uint64_t)status.st_size;
    if (dump->record_count && dump->file_size < dump->next)
        dump->status.problem = "it has shrunk, so only what it had before is read";
    else if (dump->next || (dump->file_size >= HEADER_SIZE && read_header(dump, &window)))
        while (dump->next < dump->file_size && read_record(dump, &window))
            continue;
    dump->status.ends_mid_record = dump->next != dump->file_size;
    arrfree(window.bytes);
}

struct usp_jitdump_status usp_jitdump_status(const struct usp_jitdump *dump)
{
    return dump->status;
}

enum usp_jitdump_answer usp_jitdump_find(const struct usp_jitdump *dump,
                                         struct usp_jitdump_query query, uint32_t *function)
{
    query.pid = query.pid == dump->own_pid ? 0 : query.pid;
    enum usp_jitdump_answer answer = usp_jit_index_find(&dump->index, query, function);
    /* A record that is still in the writer's buffer, or cannot be read, may have taken the address.
     */
    bool is_in_doubt = dump->status.ends_mid_record && dump->index.has_overlap &&
                       query.latest > dump->status.last_time;
    return answer && is_in_doubt ? USP_JITDUMP_SEVERAL : answer;
}

struct usp_symbol usp_jitdump_symbol(const struct usp_jitdump *dump, uint32_t function,
                                     uint64_t address)
{
    const struct usp_jit_function *found = &dump->index.functions[function - 1];
    uint64_t offset = address - found->addresses.start +
                      (dump->has_shifted_lines && !dump->has_plain_lines ? ELF_HEADER_SIZE : 0);
    size_t count = usp_count_up_to(found->lines, found->line_count, sizeof *found->lines, offset);
    const struct usp_jit_line *line = count ? &found->lines[count - 1] : NULL;
    if (!line || !*line->file || line->line > INT32_MAX)
        return (struct usp_symbol){.function = found->name};
    return (struct usp_symbol){.function = found->name, .file = line->file, .line = line->line};
}

struct usp_range usp_jitdump_extent(const struct usp_jitdump *dump, uint32_t function)
{
    return dump->index.functions[function - 1].addresses;
}

bool usp_jitdump_read_code(const struct usp_jitdump *dump, uint32_t function, struct usp_range part,
                           void *out)
{
    const struct usp_jit_function *found = &dump->index.functions[function - 1];
    return found->code_offset &&
           usp_read_fully(dump->fd, found->code_offset + (part.start - found->addresses.start),
                          part.end - part.start, out);
}
