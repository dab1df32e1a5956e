#include "input/perf_data/header.h"

#include "base/alloc.h"
#include "base/prefix.h"
#include "input/perf_data/stream.h"
#include "profile/title.h"

static const char magic[8] = {'P', 'E', 'R', 'F', 'I', 'L', 'E', '2'};
static const char big_endian_magic[8] = {'2', 'E', 'L', 'I', 'F', 'R', 'E', 'P'};

enum {
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_OSRELEASE = 4,
    FEATURE_ARCH = 6,
    FEATURE_CPUID = 9,
    FEATURE_CMDLINE = 11,
    FEATURE_EVENT_DESC = 12,
    FEATURE_DIR_FORMAT = 24,
    FEATURE_COUNT = 256,
};

enum {
    PIPE_HEADER_SIZE = 16,
    MOST_EVENTS = 1 << 16,
    EVENT_UPDATE_NAME = 2,
    MISC_BUILD_ID_HAS_SIZE = 1 << 15,
};

struct file_section {
    uint64_t offset;
    uint64_t size;
};

struct file_header {
    char magic[8];
    uint64_t size;
    uint64_t attr_size; /* of an attr and the section of its ids together */
    struct file_section attrs;
    struct file_section data;
    struct file_section event_types;
    uint64_t features[FEATURE_COUNT / 64];
};

void usp_perf_header_deinit(struct usp_perf_header *header)
{
    USP_EACH (event, header->events) {
        free((*event)->name);
        free(*event);
    }
    arrfree(header->events);
    hmfree(header->events_by_id);
    free(header->machine);
    free(header->host_name);
    free(header->kernel_release);
    free(header->command);
}

bool usp_is_perf_data(struct usp_bytes start)
{
    return start.size >= sizeof magic && (!memcmp(start.data, magic, sizeof magic) ||
                                          !memcmp(start.data, big_endian_magic, sizeof magic));
}

static void note_damage(struct usp_perf_header *header, const char *what)
{
    if (!header->damage.message[0])
        usp_fail(&header->damage, "%s", what);
}

static void replace(char **field, const char *text)
{
    free(*field);
    *field = usp_strdup(text);
}

/* A name to use until the trailer gives perf's own. A truncated file has no trailer. */
static char *provisional_name(const struct perf_event_attr *attr)
{
    if (attr->type == PERF_TYPE_HARDWARE && attr->config == PERF_COUNT_HW_CPU_CYCLES)
        return usp_strdup("cycles");
    if (attr->type == PERF_TYPE_SOFTWARE && attr->config == PERF_COUNT_SW_CPU_CLOCK)
        return usp_strdup("cpu-clock");
    return usp_format("event-%u-%llx", attr->type, attr->config);
}

static void add_event(struct usp_perf_header *header, struct usp_bytes attr, struct usp_bytes ids)
{
    if (attr.size < PERF_ATTR_SIZE_VER0 || arrlenu(header->events) == MOST_EVENTS)
        return note_damage(header, "an event's description is corrupt");
    struct usp_perf_event *event = USP_NEW(struct usp_perf_event);
    memcpy(&event->attr, attr.data, USP_MIN(attr.size, sizeof event->attr));
    event->name = provisional_name(&event->attr);
    /* perf gives all events one clock. */
    header->clock.is_monotonic = event->attr.use_clockid && event->attr.clockid == CLOCK_MONOTONIC;
    arrput(header->events, event);
    for (struct usp_cursor cursor = usp_cursor_over(ids); usp_cursor_left(&cursor);) {
        uint64_t id = usp_read_u64(&cursor);
        hmput(header->events_by_id, id, event);
    }
}

static const char *read_padded_string(struct usp_cursor *cursor)
{
    struct usp_cursor text = usp_cursor_split(cursor, usp_read_u32(cursor));
    return usp_read_string(&text);
}

static void read_build_id(struct usp_perf_header *header, struct usp_bytes record)
{
    enum {
        ROOM = 20,
        PADDING = 3
    };
    struct usp_cursor body = usp_perf_body(record);
    usp_read_u32(&body); /* pid */
    struct usp_bytes bytes = usp_read_bytes(&body, ROOM);
    uint8_t size = usp_read_u8(&body);
    usp_skip(&body, PADDING);
    const char *path = usp_read_string(&body);
    bool has_size = usp_perf_header(record).misc & MISC_BUILD_ID_HAS_SIZE;
    struct usp_build_id id = usp_build_id_from(has_size ? usp_slice(bytes, 0, size) : bytes);
    if (!body.failed)
        usp_file_finder_expect(header->files, path, &id);
}

static void read_build_ids(struct usp_perf_header *header, struct usp_cursor *cursor)
{
    while (usp_cursor_left(cursor)) {
        size_t size =
            usp_perf_header((struct usp_bytes){cursor->next, usp_cursor_left(cursor)}).size;
        read_build_id(header, usp_read_bytes(cursor, size ? size : UINT64_MAX));
    }
}

static void read_command(struct usp_perf_header *header, struct usp_cursor *cursor)
{
    char **argv = NULL;
    uint32_t count = usp_read_u32(cursor);
    for (uint32_t i = 0; i < count && !cursor->failed; i++)
        arrput(argv, (char *)read_padded_string(cursor));
    arrput(argv, NULL);
    free(header->command);
    header->command = usp_title_of_command(argv);
    arrfree(argv);
}

static void read_event_names(struct usp_perf_header *header, struct usp_cursor *cursor)
{
    uint32_t count = usp_read_u32(cursor);
    uint32_t attr_size = usp_read_u32(cursor);
    for (uint32_t i = 0; i < count && i < arrlenu(header->events); i++) {
        usp_skip(cursor, attr_size);
        uint32_t id_count = usp_read_u32(cursor);
        const char *name = read_padded_string(cursor);
        usp_read_array(cursor, id_count, sizeof(uint64_t));
        if (*name)
            replace(&header->events[i]->name, name);
    }
}

/* Hygon's processors are AMD's design. */
static bool is_of_amd(const char *cpuid)
{
    return usp_starts_with(cpuid, "AuthenticAMD") || usp_starts_with(cpuid, "HygonGenuine");
}

static void read_feature(struct usp_perf_header *header, uint64_t feature, struct usp_cursor cursor)
{
    if (feature == FEATURE_BUILD_ID)
        read_build_ids(header, &cursor);
    else if (feature == FEATURE_HOSTNAME)
        replace(&header->host_name, read_padded_string(&cursor));
    else if (feature == FEATURE_OSRELEASE)
        replace(&header->kernel_release, read_padded_string(&cursor));
    else if (feature == FEATURE_ARCH)
        replace(&header->machine, read_padded_string(&cursor));
    else if (feature == FEATURE_CPUID)
        header->is_amd = is_of_amd(read_padded_string(&cursor));
    else if (feature == FEATURE_CMDLINE)
        read_command(header, &cursor);
    else if (feature == FEATURE_EVENT_DESC)
        read_event_names(header, &cursor);
    if (cursor.failed)
        note_damage(header, "the trailer, which has the build ids, is corrupt");
}

static void read_trailer(struct usp_perf_header *header, const struct file_header *file,
                         struct usp_bytes bytes)
{
    struct usp_cursor sections = usp_cursor_at(bytes, file->data.offset + file->data.size);
    for (unsigned feature = 0; feature < FEATURE_COUNT; feature++) {
        if (!(file->features[feature / 64] & USP_BIT(feature % 64)))
            continue;
        struct file_section section;
        usp_read_into(&sections, sizeof section, &section);
        struct usp_cursor start = usp_cursor_at(bytes, section.offset);
        struct usp_cursor contents = usp_cursor_split(&start, section.size);
        if (sections.failed || contents.failed)
            note_damage(header, "the file is cut short in its trailer, which has the build ids");
        else
            read_feature(header, feature, contents);
    }
}

static void read_events(struct usp_perf_header *header, const struct file_header *file,
                        struct usp_bytes bytes)
{
    struct usp_cursor cursor =
        usp_cursor_over(usp_slice(bytes, file->attrs.offset, file->attrs.size));
    size_t id_budget = bytes.size; /* sections may overlap, which must not multiply the work */
    while (usp_cursor_left(&cursor)) {
        struct file_section ids;
        struct usp_bytes attr = usp_read_bytes(&cursor, file->attr_size - sizeof ids);
        usp_read_into(&cursor, sizeof ids, &ids);
        ids.size = USP_MIN(ids.size, id_budget);
        id_budget -= ids.size;
        add_event(header, attr, usp_slice(bytes, ids.offset, ids.size));
    }
}

static bool read_file_form(struct usp_perf_header *header, struct usp_input *input,
                           struct usp_error *error)
{
    struct file_header file;
    struct usp_cursor cursor = usp_cursor_over(input->bytes);
    usp_read_into(&cursor, sizeof file, &file);
    read_events(header, &file, input->bytes);
    if (!header->events || file.data.offset > input->bytes.size)
        return usp_fail(error, "the perf.data header is cut short or corrupt");
    header->has_parts = file.features[0] & USP_BIT(FEATURE_DIR_FORMAT);
    input->next = file.data.offset;
    if (file.data.size == 0 && input->next < input->end) {
        note_damage(header, "perf did not finish writing it, so it has no build ids");
    } else if (file.data.size > input->end - input->next) {
        note_damage(header, "the file is cut short, so its last samples and build ids are missing");
    } else {
        input->end = input->next + file.data.size;
        read_trailer(header, &file, input->bytes);
    }
    return true;
}

bool usp_perf_header_read(struct usp_perf_header *header, struct usp_input *input,
                          struct usp_error *error)
{
    struct usp_bytes start = usp_input_peek(input, PIPE_HEADER_SIZE);
    if (memcmp(start.data, magic, sizeof magic) != 0)
        return usp_fail(error, "a perf.data of a big-endian machine, which is not supported");
    struct usp_cursor cursor = usp_cursor_at(start, sizeof magic);
    if (usp_read_u64(&cursor) == PIPE_HEADER_SIZE)
        return usp_input_skip(input, PIPE_HEADER_SIZE);
    return usp_input_make_mapped(input, error) && read_file_form(header, input, error);
}

static void read_ring_indexes(struct usp_perf_header *header, struct usp_cursor *body)
{
    for (uint64_t count = usp_read_u64(body); count && !body->failed; count--) {
        struct {
            uint64_t id, ring, cpu, tid;
        } entry;
        usp_read_into(body, sizeof entry, &entry);
        header->last_ring = USP_MAX(header->last_ring, entry.ring);
    }
}

void usp_perf_header_follow(struct usp_perf_header *header, struct usp_bytes record)
{
    struct usp_cursor body = usp_perf_body(record);
    uint32_t type = usp_perf_header(record).type;
    if (type == USP_PERF_RECORD_ATTR) {
        struct usp_cursor size = body;
        usp_skip(&size, offsetof(struct perf_event_attr, size));
        struct usp_bytes attr = usp_read_bytes(&body, usp_read_u32(&size));
        add_event(header, attr, usp_read_bytes(&body, usp_cursor_left(&body)));
    } else if (type == USP_PERF_RECORD_BUILD_ID) {
        read_build_id(header, record);
    } else if (type == USP_PERF_RECORD_ID_INDEX) {
        read_ring_indexes(header, &body);
    } else if (type == USP_PERF_RECORD_TIME_CONV && header->events &&
               !header->events[0]->attr.use_clockid) {
        header->clock.shift = usp_read_u64(&body);
        header->clock.multiplier = usp_read_u64(&body);
        header->clock.zero_ns = usp_read_u64(&body);
    } else if (type == USP_PERF_RECORD_FEATURE) {
        uint64_t feature = usp_read_u64(&body);
        read_feature(header, feature, body);
    } else if (type == USP_PERF_RECORD_EVENT_UPDATE && usp_read_u64(&body) == EVENT_UPDATE_NAME) {
        uint64_t id = usp_read_u64(&body);
        struct usp_perf_event *event = hmget(header->events_by_id, id);
        if (event)
            replace(&event->name, usp_read_string(&body));
    }
}

const struct usp_perf_event *usp_perf_header_event(struct usp_perf_header *header,
                                                   struct usp_bytes record)
{
    if (arrlenu(header->events) < 2)
        return header->events ? header->events[0] : NULL;
    /* The records that perf synthesises have the first event's layout, and no id. */
    uint64_t id = usp_perf_record_id(&header->events[0]->attr, record);
    const struct usp_perf_event *event = hmget(header->events_by_id, id);
    bool is_sample = usp_perf_header(record).type == PERF_RECORD_SAMPLE;
    return event || (id && is_sample) ? event : header->events[0];
}
