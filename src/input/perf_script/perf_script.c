#include "input/perf_script/perf_script.h"

#include "base/cursor.h"
#include "base/prefix.h"
#include "input/input.h"
#include "input/perf_script/fields.h"
#include "input/stack_builder.h"

enum {
    LONGEST_LINE = 1 << 20,
    ADDRESS_WIDTH = 16,
    LONGEST_COMM = 16,
    SOURCE_INDENT = 2,
    MOST_CALLS = 1 << 20,       /* in one sample */
    MOST_DEFERRED_CALLS = 1024, /* which each of many short samples may repeat */
};

/* A line of a call chain: a frame, or a call that is inlined in the next. */
struct call {
    uint64_t address;
    uint64_t offset;
    usp_id path;
    struct usp_line line;
    bool is_inlined;
};

struct held_sample {
    struct usp_trace trace;
    struct usp_sample sample;
    struct call *calls; /* stb_ds array */
};

/* With --no-merge-callchains, a thread's samples wait for the frames that a cookie stands for. */
struct deferring_thread {
    int32_t key;
    uint64_t cookie;
    struct held_sample *samples; /* stb_ds array */
    struct call *chain;          /* stb_ds array, for the samples that follow it */
};

/* The fields that the first sample has. Text that lacks them is no sample. */
struct layout {
    bool has_heading;
    bool has_time;
    bool has_event;
    bool has_frame;
    bool expects_id;
};

struct reader {
    struct usp_stack_builder builder;
    struct layout layout;
    struct usp_bad_lines bad_lines;
    size_t line_number;
    /* The sample that is being read. */
    bool is_open;
    bool is_skipping;    /* the frames that follow belong to a bad line */
    bool has_flat_frame; /* its frame was on the heading's line */
    struct usp_trace trace;
    struct usp_sample sample;
    struct call *calls;               /* stb_ds array */
    uint64_t cookie;                  /* which its chain ends in, or 0 */
    bool is_deferred;                 /* it is no sample, but the chain of that cookie */
    struct deferring_thread *threads; /* stb_ds map */
};

/* Any line may have a byte order mark, since files may have been concatenated. */
static struct usp_words next_line(struct usp_cursor *text)
{
    const char *start = (const char *)text->next;
    const char *limit = (const char *)text->end;
    const char *end = start;
    while (end < limit && *end != '\n' && *end != '\r')
        end++;
    size_t ending = limit - end >= 2 && !memcmp(end, "\r\n", 2) ? 2 : end < limit;
    usp_skip(text, (size_t)(end - start) + ending);
    size_t mark = strlen(USP_BYTE_ORDER_MARK);
    if ((size_t)(end - start) >= mark && !memcmp(start, USP_BYTE_ORDER_MARK, mark))
        start += mark;
    while (end > start && (end[-1] == ' ' || end[-1] == '\t'))
        end--;
    return (struct usp_words){start, end};
}

/* A thread's name may start with "#" too. Lines of the field srccode start with "|". */
static bool is_comment(struct usp_words line)
{
    if (line.start == line.end || (*line.start != '#' && *line.start != '|'))
        return false;
    return usp_words_length(line) == 1 || line.start[1] == ' ' ||
           !usp_script_heading(line, true).has_time;
}

static bool is_chain_line(struct usp_words line, struct usp_script_frame *frame)
{
    return line.start < line.end && *line.start == '\t' && usp_script_frame(line, frame);
}

/* Folded stacks may have blanks, colons and addresses in their names, but not in these ways. */
static bool is_sure_heading(struct usp_words line, const struct usp_script_heading *heading)
{
    bool has_event = usp_words_length(heading->event);
    if (heading->has_frame)
        return heading->has_time || heading->has_id || heading->has_cpu || has_event ||
               *line.start == ' ';
    return heading->has_time || (has_event && heading->has_id && heading->period);
}

/*
 * A source line follows two blanks. So does an id of three digits or a period of eight, but a
 * heading that starts with those leaves no text over for a name.
 */
static bool looks_like_source(struct usp_words line, const struct usp_script_heading *heading)
{
    return usp_words_length(heading->comm) && heading->comm.start - line.start == SOURCE_INDENT;
}

/* Returns false if the text does not start as that of `perf script` does. */
static bool find_layout(struct usp_bytes start, struct layout *layout)
{
    enum {
        MOST_STRAY_LINES = 20 /* such as warnings, where standard error went to the same file */
    };
    *layout = (struct layout){.expects_id = true};
    struct usp_cursor text = usp_cursor_over(start);
    struct usp_script_heading previous = {0};
    bool is_found = false;
    size_t stray_count = 0;
    while (usp_cursor_left(&text) && (is_found || stray_count <= MOST_STRAY_LINES)) {
        struct usp_words line = next_line(&text);
        struct usp_script_frame frame;
        if (line.start == line.end || is_comment(line))
            continue;
        bool is_chain = is_chain_line(line, &frame);
        struct usp_script_heading heading = is_chain ? previous : usp_script_heading(line, true);
        if (!is_chain && usp_words_length(heading.record))
            continue;
        bool is_sample =
            is_sure_heading(line, &heading) || (is_chain && usp_words_length(line) > ADDRESS_WIDTH);
        if (is_sample && !is_found)
            *layout = (struct layout){!is_chain || stray_count, heading.has_time,
                                      usp_words_length(heading.event), heading.has_frame, true};
        if (is_sample && !heading.has_id && heading.has_time == layout->has_time)
            layout->expects_id = false;
        is_found |= is_sample;
        stray_count++;
        if (is_sample || !is_found || !looks_like_source(line, &heading))
            previous = heading;
    }
    return is_found;
}

bool usp_is_perf_script(struct usp_bytes start)
{
    struct layout layout;
    static const char header[] = "# ========\n# captured on";
    struct usp_bytes first = usp_slice(start, 0, strlen(header));
    return find_layout(start, &layout) || (first.size && !memcmp(first.data, header, first.size));
}

static usp_id string_of(struct reader *reader, struct usp_words words)
{
    return usp_build_string(&reader->builder, words.start, usp_words_length(words));
}

static void add_frame(struct reader *reader, const struct call *call)
{
    struct usp_profile *profile = reader->builder.profile;
    const char *path = profile->strings[call->path];
    struct usp_location location = {.address = call->address,
                                    .function_start = call->address - call->offset};
    struct usp_profile_module module = {.path = call->path};
    if (usp_is_kernel_code(path, call->address)) {
        location.kind = USP_KIND_KERNEL;
        if (!*path || usp_starts_with(path, "[kernel"))
            module.path = usp_profile_string(profile, "[kernel]");
    }
    location.module = usp_profile_module(profile, module);
    usp_id frame = usp_build_frame(&reader->builder, location, call->address, 0);
    arrput(reader->builder.frames, frame);
}

static void add_frames(struct reader *reader, const struct call *calls)
{
    struct usp_stack_builder *builder = &reader->builder;
    USP_EACH (call, calls) {
        if (call->line.function || call->line.file || arrlenu(builder->lines))
            arrput(builder->lines, call->line);
        /* perf also calls a function inlined if its name in DWARF is not that of its symbol. */
        if (!call->is_inlined || call == &arrlast(calls) || call[1].address != call->address)
            add_frame(reader, call);
    }
}

static void add_sample(struct reader *reader, struct held_sample held, const struct call *callers)
{
    struct usp_stack_builder *builder = &reader->builder;
    add_frames(reader, held.calls);
    add_frames(reader, callers);
    usp_build_stack(builder, &held.trace);
    held.sample.trace = usp_profile_trace(builder->profile, held.trace);
    usp_profile_add_sample(builder->profile, held.sample);
}

static void release_samples(struct reader *reader, struct deferring_thread *thread)
{
    USP_EACH (held, thread->samples) {
        add_sample(reader, *held, thread->chain);
        arrfree(held->calls);
    }
    arrfree(thread->samples);
}

static void defer(struct reader *reader, struct held_sample held)
{
    if (hmgeti(reader->threads, held.trace.tid) < 0)
        hmputs(reader->threads, (struct deferring_thread){.key = held.trace.tid});
    struct deferring_thread *thread = hmgetp(reader->threads, held.trace.tid);
    if (thread->cookie != reader->cookie || reader->is_deferred) {
        if (thread->cookie != reader->cookie)
            release_samples(reader, thread);
        arrfree(thread->chain);
    }
    thread->cookie = reader->cookie;
    if (!reader->is_deferred)
        arrput(thread->samples, held);
    else if (arrlenu(held.calls) <= MOST_DEFERRED_CALLS)
        thread->chain = held.calls;
    else
        arrfree(held.calls);
    if (thread->chain)
        release_samples(reader, thread);
}

static void finish_sample(struct reader *reader)
{
    struct held_sample held = {reader->trace, reader->sample, reader->calls};
    if (reader->is_open && reader->cookie) {
        defer(reader, held);
        reader->calls = NULL;
    } else if (reader->is_open) {
        add_sample(reader, held, NULL);
    }
    USP_CLEAR(reader->calls);
    reader->cookie = 0;
    reader->is_open = reader->is_skipping = reader->has_flat_frame = reader->is_deferred = false;
}

static void add_call(struct reader *reader, const struct usp_script_frame *frame)
{
    if (reader->is_skipping || arrlenu(reader->calls) == MOST_CALLS)
        return;
    if (!reader->is_open) {
        reader->is_open = true;
        reader->trace = (struct usp_trace){.pid = -1, .tid = -1};
        reader->sample = (struct usp_sample){0};
    }
    if (reader->has_flat_frame) /* that was the field addr */
        USP_CLEAR(reader->calls);
    reader->has_flat_frame = false;
    static const char cookie[] = "(cookie)";
    if (usp_words_length(frame->symbol) == strlen(cookie) &&
        !memcmp(frame->symbol.start, cookie, strlen(cookie))) {
        reader->cookie = frame->address;
        return;
    }
    struct call call = {frame->address,
                        frame->offset,
                        string_of(reader, frame->file),
                        {.function = string_of(reader, frame->symbol)},
                        frame->is_inlined};
    arrput(reader->calls, call);
}

static void add_source(struct reader *reader, struct usp_words line)
{
    struct usp_script_source source = usp_script_source(line);
    struct call *call = &arrlast(reader->calls);
    call->line.file = string_of(reader, source.file);
    call->line.line = source.line;
    call->is_inlined |= source.is_inlined;
}

static void refuse_line(struct reader *reader, const char *why)
{
    finish_sample(reader);
    reader->is_skipping = true;
    usp_add_bad_line(&reader->bad_lines, reader->line_number, why);
}

static void start_sample(struct reader *reader, const struct usp_script_heading *heading)
{
    struct usp_profile *profile = reader->builder.profile;
    finish_sample(reader);
    if (heading->cookie) {
        reader->trace.tid = heading->tid;
        reader->cookie = heading->cookie;
        reader->is_open = reader->is_deferred = true;
        return;
    }
    usp_id event = string_of(reader, heading->event);
    reader->trace =
        (struct usp_trace){.pid = heading->pid,
                           .tid = heading->tid,
                           .comm = string_of(reader, heading->comm),
                           .type = usp_profile_value_type(
                               profile, (struct usp_value_type){.event = profile->strings[event]})};
    reader->sample = (struct usp_sample){.time_ns = heading->time_ns, .value = heading->period};
    if (reader->trace.type > USP_MOST_READ_EVENTS)
        return refuse_line(reader, "there are more than 1024 events");
    reader->is_open = true;
    if (heading->has_frame)
        add_call(reader, &heading->frame);
    reader->has_flat_frame = heading->has_frame;
}

/* Of the records that the --show options add, only those of lost samples matter. */
static void read_record(struct reader *reader, struct usp_words record)
{
    struct usp_profile *profile = reader->builder.profile;
    USP_AUTO_FREE char *text = usp_allocated(strndup(record.start, usp_words_length(record)));
    size_t length = usp_prefix_length(text, "PERF_RECORD_LOST lost ");
    if (length)
        profile->lost_count =
            usp_add_weights(profile->lost_count, strtoull(text + length, NULL, 10));
    finish_sample(reader);
}

static void read_comment(struct reader *reader, struct usp_words line)
{
    static const char host[] = "# hostname : ";
    if (usp_words_length(line) > strlen(host) && !memcmp(line.start, host, strlen(host)))
        reader->builder.profile->host =
            string_of(reader, (struct usp_words){line.start + strlen(host), line.end});
}

static bool fits_layout(const struct layout *layout, const struct usp_script_heading *heading)
{
    if (heading->has_time || layout->has_time)
        return heading->has_time;
    if (layout->has_event)
        return usp_words_length(heading->event);
    return layout->has_frame
               ? heading->has_frame
               : layout->has_heading && usp_words_length(heading->comm) <= LONGEST_COMM;
}

/* Reads a line that starts with no tab. */
static void read_other_line(struct reader *reader, struct usp_words line)
{
    const struct layout *layout = &reader->layout;
    struct usp_script_heading heading = usp_script_heading(line, layout->expects_id);
    struct usp_script_frame frame;
    bool is_indented = *line.start == ' ';
    bool may_be_source = arrlenu(reader->calls) && looks_like_source(line, &heading);
    /* Only where there are no call chains does perf indent a heading. */
    bool may_be_heading =
        heading.has_time || !is_indented || layout->has_event || layout->has_frame;
    if (usp_words_length(heading.record))
        read_record(reader, heading.record);
    else if (reader->is_open && !reader->has_flat_frame && !heading.has_time &&
             usp_script_is_branches(line))
        finish_sample(reader);
    else if (fits_layout(layout, &heading) &&
             (may_be_heading || (!may_be_source && !heading.has_frame)))
        start_sample(reader, &heading);
    else if (is_indented && !layout->has_frame && usp_script_frame(line, &frame))
        add_call(reader, &frame); /* its tab has been turned into spaces */
    else if (may_be_source)
        add_source(reader, line);
    else if (!is_indented || !reader->is_skipping)
        refuse_line(reader, "neither a sample nor a frame, as perf script prints them");
}

static void read_line(struct reader *reader, struct usp_words line)
{
    struct usp_script_frame frame;
    if (usp_words_length(line) > LONGEST_LINE)
        refuse_line(reader, "longer than 1 MB");
    else if (line.start == line.end && !reader->layout.has_heading)
        finish_sample(reader);
    else if (is_chain_line(line, &frame))
        add_call(reader, &frame);
    else if (is_comment(line))
        read_comment(reader, line);
    else if (line.start < line.end)
        read_other_line(reader, line);
}

enum usp_outcome usp_perf_script_read(struct usp_bytes file, bool lists_samples,
                                      struct usp_profile *profile, struct usp_error *error)
{
    enum {
        LAYOUT_SIZE = 32 * USP_INPUT_MOST_PEEKED /* a header may list thousands of CPUs */
    };
    (void)lists_samples;
    struct reader reader = {.builder.profile = profile};
    if (!find_layout(usp_slice_up_to(file, 0, USP_INPUT_MOST_PEEKED), &reader.layout))
        find_layout(usp_slice_up_to(file, 0, LAYOUT_SIZE), &reader.layout);
    for (struct usp_cursor text = usp_cursor_over(file); usp_cursor_left(&text);) {
        reader.line_number++;
        read_line(&reader, next_line(&text));
    }
    finish_sample(&reader);
    for (size_t i = 0; i < hmlenu(reader.threads); i++) {
        release_samples(&reader, &reader.threads[i]);
        arrfree(reader.threads[i].chain);
    }
    hmfree(reader.threads);
    if (profile->sample_count && arrlenu(profile->nodes) == 1)
        usp_profile_note(profile,
                         "the samples have no frames; add -F +ip,+sym,+dso to perf script");
    arrfree(reader.calls);
    usp_stack_builder_deinit(&reader.builder);
    return usp_outcome_of_lines(&reader.bad_lines, profile, error);
}
