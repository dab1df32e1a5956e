#include "input/jsonl.h"

#include "input/json_text.h"
#include "input/stack_builder.h"
#include "profile/waits.h"

#include <errno.h>
#include <jansson.h>

enum {
    LONGEST_FIELD = 1 << 20,
    MOST_CALLS = 1 << 22, /* in one sample */
    LONGEST_KIND = 63,
};

/* One object in `frames`: a frame, or a call that is inlined in the next. */
struct call {
    struct usp_bytes text;
    struct usp_location location;
    usp_id via;
    struct usp_line line;
    bool has_line;
    bool is_inlined;
};

struct reader {
    struct usp_stack_builder builder;
    struct call *calls; /* stb_ds array of the distinct ones */
    struct usp_intern_set call_set;
    struct usp_error problem; /* of the current sample; empty if it has none */
    uint64_t wall_period;     /* the shortest so far */
};

bool usp_is_jsonl(struct usp_bytes start)
{
    struct usp_cursor text = usp_cursor_over(start);
    usp_json_take(&text, '[');
    struct usp_json_items members = usp_json_open(&text, '{');
    struct usp_bytes key;
    return usp_json_next(&members, &key);
}

static void refuse(struct reader *reader, const char *key, const char *wanted)
{
    if (!*reader->problem.message)
        usp_fail(&reader->problem, "\"%s\" is not %s", key, wanted);
}

/* Returns NULL for JSON's null too, which jq gives for a field that is missing. */
static json_t *field(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static const char *text_in(struct reader *reader, const json_t *object, const char *key)
{
    const json_t *value = field(object, key);
    if (value && !json_is_string(value))
        refuse(reader, key, "a string");
    return json_string_value(value) ?: "";
}

static usp_id string_in(struct reader *reader, const json_t *object, const char *key)
{
    return usp_profile_string(reader->builder.profile, text_in(reader, object, key));
}

/* jq writes a large number, or one that it has computed, with a fraction or an exponent. */
static int64_t number_in(struct reader *reader, const json_t *object, const char *key,
                         int64_t least, int64_t most)
{
    const json_t *value = field(object, key);
    if (!value)
        return least < 0 ? -1 : 0;
    double real = json_real_value(value);
    bool is_number = json_is_number(value) && real > (double)INT64_MIN && real < (double)INT64_MAX;
    int64_t number = json_is_real(value) && is_number ? (int64_t)real : json_integer_value(value);
    if (is_number && number >= least && number <= most)
        return number;
    refuse(reader, key, "a number in its range");
    return 0;
}

static json_t *parse(struct reader *reader, struct usp_bytes text)
{
    json_error_t error = {.text = "a field is longer than 1 MB"};
    json_t *value = text.size > LONGEST_FIELD
                        ? NULL
                        : json_loadb((const char *)text.data, text.size, JSON_DECODE_ANY, &error);
    if (!value && text.size && !*reader->problem.message)
        usp_fail(&reader->problem, "%s", error.text);
    return value;
}

static usp_id kind_named(struct reader *reader, const char *name)
{
    struct usp_frame_kind kind = usp_unknown_kind;
    kind.name = kind.language = kind.otlp_name = name;
    kind.names_need_file = true;
    if (strlen(name) > LONGEST_KIND)
        refuse(reader, "kind", "a short name");
    else if (*name)
        return usp_profile_kind(reader->builder.profile, &kind);
    return USP_KIND_NATIVE;
}

static struct usp_traits traits_of(struct reader *reader, const json_t *object)
{
    struct usp_location location = {
        .traits = {.tier = (uint8_t)number_in(reader, object, "tier", 0, UINT8_MAX),
                   .is_approximate = json_is_true(field(object, "approximate")),
                   .is_boundary = json_is_true(field(object, "boundary"))}};
    const char *mode = text_in(reader, object, "mode");
    for (uint8_t execution = USP_EXECUTION_COUNT; execution-- > 0;) {
        location.traits.execution = execution;
        if (execution && !strcmp(usp_location_mode(&location, 0), mode))
            break;
    }
    if (!strcmp(mode, "inlined"))
        location.traits.execution = USP_EXECUTION_COMPILED;
    return location.traits;
}

/* A frame may also be just a name, as after jq's `.frames |= map(.function)`. */
static struct call parse_call(struct reader *reader, struct usp_bytes text)
{
    struct usp_profile *profile = reader->builder.profile;
    json_t *object = parse(reader, text);
    if (json_is_string(object))
        object = json_pack("{so}", "function", object);
    if (!json_is_object(object) && !json_is_null(object))
        refuse(reader, "frames", "a list of objects");
    struct call call = {.text = text, .is_inlined = json_is_true(field(object, "inlined"))};
    call.via = string_in(reader, object, "via");
    call.line.function = string_in(reader, object, "function");
    call.line.file = string_in(reader, object, "file");
    call.line.line = (uint32_t)number_in(reader, object, "line", 0, UINT32_MAX);
    call.has_line = call.line.function || call.line.file || field(object, "inlined");
    struct usp_profile_module module = {.path = string_in(reader, object, "module")};
    call.location.module = usp_profile_module(profile, module);
    call.location.kind = kind_named(reader, text_in(reader, object, "kind"));
    call.location.traits = traits_of(reader, object);
    char *end;
    errno = 0;
    call.location.address = strtoull(text_in(reader, object, "address"), &end, 16);
    call.location.function_start = call.location.address;
    if (*end || errno)
        refuse(reader, "address", "a hexadecimal number");
    json_decref(object);
    return call;
}

struct call_key {
    const struct call *calls;
    struct usp_bytes text;
};

static bool call_matches(const void *context, uint32_t index)
{
    const struct call_key *key = context;
    struct usp_bytes text = key->calls[index].text;
    return text.size == key->text.size && !memcmp(text.data, key->text.data, text.size);
}

static struct call call_of(struct reader *reader, struct usp_bytes text)
{
    uint32_t count = (uint32_t)arrlenu(reader->calls);
    uint32_t index = usp_intern_find(&reader->call_set, usp_hash_bytes(text.data, text.size),
                                     call_matches, &(struct call_key){reader->calls, text}, count);
    if (index < count)
        return reader->calls[index];
    struct call call = parse_call(reader, text);
    /* A bad frame must be found bad each time, so nothing is to match it. */
    if (*reader->problem.message)
        call.text.size = 0;
    arrput(reader->calls, call);
    return call;
}

static void add_frame(struct usp_stack_builder *builder, const struct call *call)
{
    usp_id frame = usp_build_frame(builder, call->location, call->location.address, call->via);
    arrput(builder->frames, frame);
}

/* A filter may have dropped the frame that holds an inlined call. The call then becomes a frame. */
static void read_frames(struct reader *reader, struct usp_cursor *text)
{
    struct usp_stack_builder *builder = &reader->builder;
    struct call previous = {0};
    struct usp_json_items items = usp_json_open(text, '[');
    for (size_t count = 0; !*reader->problem.message && usp_json_next(&items, NULL); count++) {
        struct usp_bytes value = usp_json_value(text);
        if (text->failed)
            break;
        struct call call = call_of(reader, value);
        if (previous.is_inlined && previous.location.address != call.location.address)
            add_frame(builder, &previous);
        if (call.has_line)
            arrput(builder->lines, call.line);
        if (!call.is_inlined)
            add_frame(builder, &call);
        if (count == MOST_CALLS)
            refuse(reader, "frames", "a list of at most 4 million");
        previous = call;
    }
    if (previous.is_inlined)
        add_frame(builder, &previous);
}

static bool is_key(struct usp_bytes key, const char *name)
{
    return key.size == strlen(name) && !memcmp(key.data, name, key.size);
}

/*
 * Reads a sample or a waker. Its frames go into `trace`, and the text of its waker into `waker`.
 * Returns its other fields.
 */
static json_t *read_object(struct reader *reader, struct usp_cursor *text, struct usp_trace *trace,
                           struct usp_bytes *waker)
{
    json_t *object = json_object();
    struct usp_json_items members = usp_json_open(text, '{');
    for (struct usp_bytes key; !*reader->problem.message && usp_json_next(&members, &key);) {
        if (is_key(key, "frames") && usp_json_peek(text) == '[') {
            read_frames(reader, text);
            json_object_set_new(object, "frames", json_true());
        } else if (waker && is_key(key, "waker") && usp_json_peek(text) == '{') {
            *waker = usp_json_value(text);
        } else {
            json_object_setn_new(object, (const char *)key.data, key.size,
                                 parse(reader, usp_json_value(text)));
        }
    }
    if (text->failed && !*reader->problem.message)
        usp_fail(&reader->problem, "not a whole JSON object");
    if (field(object, "frames") && !json_is_true(field(object, "frames")))
        refuse(reader, "frames", "a list");
    trace->pid = (int32_t)number_in(reader, object, "pid", -1, INT32_MAX);
    trace->tid = (int32_t)number_in(reader, object, "tid", -1, INT32_MAX);
    trace->comm = string_in(reader, object, "comm");
    trace->end = string_in(reader, object, "end");
    usp_build_stack(&reader->builder, trace);
    return object;
}

static void add_labels(struct reader *reader, json_t *labels, struct usp_trace *trace)
{
    if (labels && !json_is_object(labels))
        refuse(reader, "labels", "an object");
    const char **keys = NULL;
    for (void *each = json_object_iter(labels); each; each = json_object_iter_next(labels, each))
        arrput(keys, json_object_iter_key(each));
    while (arrlenu(keys)) {
        const char *key = arrpop(keys);
        const json_t *value = field(labels, key);
        USP_AUTO_FREE char *other =
            json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);
        if (value)
            usp_build_label(&reader->builder, trace, key, other ?: json_string_value(value));
    }
    arrfree(keys);
}

static void complete_trace(struct reader *reader, const json_t *object, struct usp_trace *trace)
{
    const char *unwound_in = text_in(reader, object, "unwound_in");
    trace->unwound_in = !strcmp(unwound_in, "kernel") ? USP_UNWOUND_IN_KERNEL
                        : !strcmp(unwound_in, "user") ? USP_UNWOUND_IN_USER_SPACE
                                                      : USP_UNWOUND_UNKNOWN;
    if (field(object, "cgroup_id"))
        trace->cgroup_id = (uint64_t)number_in(reader, object, "cgroup_id", INT64_MIN, INT64_MAX);
    trace->cgroup = string_in(reader, object, "cgroup");
    trace->type = usp_profile_value_type(reader->builder.profile,
                                         usp_value_type_named(text_in(reader, object, "event")));
    if (trace->type > USP_MOST_READ_EVENTS)
        refuse(reader, "event", "among the first 1024 events");
    add_labels(reader, field(object, "labels"), trace);
}

/*
 * jsonl does not say whether wall time was sampled at intervals. If it was, all periods are
 * multiples of the shortest.
 */
static void check_wall_periods(struct reader *reader, const struct usp_trace *trace,
                               uint64_t period)
{
    struct usp_value_type *type = &reader->builder.profile->value_types[trace->type];
    uint64_t shorter = USP_MIN(period, reader->wall_period ?: period);
    if (!period || strcmp(type->event, USP_EVENT_WALL_TIME) != 0)
        return;
    if (trace->waker || period % shorter || reader->wall_period % shorter)
        type->verb = USP_VERB_WALL_TIME;
    reader->wall_period = shorter;
}

static void add_sample(struct reader *reader, const json_t *object, struct usp_trace trace)
{
    struct usp_profile *profile = reader->builder.profile;
    struct usp_sample sample = {0};
    sample.time_ns = (uint64_t)number_in(reader, object, "time_ns", 0, INT64_MAX);
    sample.value = (uint64_t)number_in(reader, object, "period", 0, INT64_MAX);
    sample.duration_ns = (uint64_t)number_in(reader, object, "duration_ns", 0, INT64_MAX);
    if (*reader->problem.message)
        return;
    /* The writer leaves out a duration that equals the period. */
    const struct usp_value_type *type = &profile->value_types[trace.type];
    bool is_span = !strcmp(type->event, USP_EVENT_OFF_CPU) ||
                   !strcmp(type->event, USP_EVENT_WALL_TIME) ||
                   usp_label_value(profile, trace.labels, USP_LABEL_WAIT);
    if (is_span && sample.time_ns && !field(object, "duration_ns"))
        sample.duration_ns = sample.value;
    check_wall_periods(reader, &trace, sample.value);
    sample.trace = usp_profile_trace(profile, trace);
    usp_profile_add_sample(profile, sample);
}

static void read_sample(struct reader *reader, struct usp_cursor *text)
{
    struct usp_trace trace = {0};
    struct usp_bytes waker_text = {0};
    json_t *object = read_object(reader, text, &trace, &waker_text);
    bool is_sample = field(object, "frames") || field(object, "time_ns") || field(object, "period");
    if (!is_sample && !*reader->problem.message)
        usp_fail(&reader->problem, "an object that has no \"frames\"");
    complete_trace(reader, object, &trace);
    if (waker_text.size) {
        struct usp_trace waker = {.type = trace.type};
        struct usp_cursor cursor = usp_cursor_over(waker_text);
        json_decref(read_object(reader, &cursor, &waker, NULL));
        trace.waker = 1 + usp_profile_trace(reader->builder.profile, waker);
    }
    add_sample(reader, object, trace);
    json_decref(object);
}

static size_t line_number_at(struct usp_bytes file, size_t offset)
{
    size_t number = 1;
    for (size_t i = 0; i < offset; i++)
        number += file.data[i] == '\n';
    return number;
}

enum usp_outcome usp_jsonl_read(struct usp_bytes file, bool lists_samples,
                                struct usp_profile *profile, struct usp_error *error)
{
    (void)lists_samples;
    struct reader reader = {.builder.profile = profile};
    struct usp_bad_lines bad_lines = {0};
    struct usp_cursor text = usp_cursor_over(file);
    while (usp_json_peek(&text), usp_cursor_left(&text)) {
        if (usp_json_take(&text, '[') || usp_json_take(&text, ',') || usp_json_take(&text, ']'))
            continue;
        size_t start = usp_cursor_offset(&text);
        read_sample(&reader, &text);
        if (!*reader.problem.message)
            continue;
        usp_add_bad_line(&bad_lines, bad_lines.count ? 0 : line_number_at(file, start),
                         reader.problem.message);
        *reader.problem.message = '\0';
        USP_CLEAR(reader.builder.lines);
        const uint8_t *next = memmem(file.data + start, file.size - start, "\n{", 2);
        text = usp_cursor_at(file, next ? (size_t)(next - file.data) : file.size);
    }
    arrfree(reader.calls);
    usp_intern_deinit(&reader.call_set);
    usp_stack_builder_deinit(&reader.builder);
    enum usp_outcome outcome = usp_outcome_of_lines(&bad_lines, profile, error);
    if (outcome == USP_NOTHING)
        usp_fail(error, "JSON, but no sample of Unspool's jsonl; line %zu: %s", bad_lines.first,
                 bad_lines.why.message);
    return outcome;
}
