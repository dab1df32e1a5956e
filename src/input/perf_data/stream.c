#include "input/perf_data/stream.h"

#include "base/alloc.h"
#include "os/perf_record.h"

#include <inttypes.h>
#include <zstd.h>

enum {
    HEADER_SIZE = sizeof(struct perf_event_header),
    PLAIN_SIZE = 1 << 18,
    /* These limit the records that a file yields, in proportion to its size. */
    MOST_EXPANSION = 100,
    FREE_EXPANSION = 16 << 20,
    /* A sample's cost is fixed, since its stack copy may well compress to nearly nothing. */
    COST_OF_SAMPLE = 64,
};

void usp_perf_stream_deinit(struct usp_perf_stream *stream)
{
    usp_input_close(&stream->input);
    ZSTD_freeDCtx(stream->decompressor);
    free(stream->plain);
}

static void note_damage(struct usp_perf_stream *stream, const char *what)
{
    if (!stream->damage.message[0])
        usp_fail(&stream->damage, "%s at byte %" PRIu64, what, usp_input_offset(&stream->input));
}

static bool is_plausible(struct perf_event_header header)
{
    return header.type > 0 && header.type < USP_PERF_RECORD_TYPE_LIMIT &&
           header.size >= HEADER_SIZE;
}

/* All compressed records form one zstd stream, so nothing after damage can be unpacked. */
static void give_up_unpacking(struct usp_perf_stream *stream)
{
    note_damage(stream, "compressed data is corrupt");
    stream->unpacking_failed = true;
}

static void unpack_more(struct usp_perf_stream *stream)
{
    stream->plain_end -= stream->plain_next;
    memmove(stream->plain, stream->plain + stream->plain_next, stream->plain_end);
    stream->plain_next = 0;
    ZSTD_inBuffer in = {stream->compressed.data, stream->compressed.size, 0};
    ZSTD_outBuffer out = {stream->plain, PLAIN_SIZE, stream->plain_end};
    if (ZSTD_isError(ZSTD_decompressStream(stream->decompressor, &out, &in)))
        give_up_unpacking(stream);
    stream->compressed = usp_bytes_from(stream->compressed, in.pos);
    stream->plain_end = out.pos;
    stream->more_to_unpack = stream->compressed.size || out.pos == out.size;
}

static bool can_afford(struct usp_perf_stream *stream, struct perf_event_header header)
{
    stream->unpacked_cost +=
        header.type == PERF_RECORD_SAMPLE ? COST_OF_SAMPLE : USP_MAX(header.size, COST_OF_SAMPLE);
    if (stream->unpacked_cost <= FREE_EXPANSION + MOST_EXPANSION * stream->packed_size)
        return true;
    note_damage(stream, "compressed data expands beyond what perf writes");
    stream->unpacking_failed = true;
    return false;
}

/* A record can span several compressed records. */
static bool next_unpacked(struct usp_perf_stream *stream, struct usp_bytes *record)
{
    while (stream->plain && !stream->unpacking_failed) {
        struct usp_bytes ready = {stream->plain + stream->plain_next,
                                  stream->plain_end - stream->plain_next};
        struct perf_event_header header = usp_perf_header(ready);
        if (ready.size >= HEADER_SIZE && !is_plausible(header)) {
            give_up_unpacking(stream);
        } else if (ready.size >= HEADER_SIZE && ready.size >= header.size) {
            *record = usp_slice(ready, 0, header.size);
            stream->plain_next += header.size;
            return can_afford(stream, header);
        } else if (stream->more_to_unpack) {
            unpack_more(stream);
        } else {
            break;
        }
    }
    return false;
}

static void start_unpacking(struct usp_perf_stream *stream, struct usp_bytes record)
{
    if (!stream->plain) {
        stream->plain = usp_realloc(NULL, PLAIN_SIZE);
        stream->decompressor = usp_allocated(ZSTD_createDCtx());
    }
    struct usp_cursor body = usp_perf_body(record);
    bool is_padded = usp_perf_header(record).type == USP_PERF_RECORD_COMPRESSED2;
    stream->compressed =
        usp_read_bytes(&body, is_padded ? usp_read_u64(&body) : usp_cursor_left(&body));
    stream->packed_size += record.size;
    stream->more_to_unpack = true;
    if (body.failed)
        give_up_unpacking(stream);
}

/* Stack bytes can look like a record header, but rarely like a header that leads to another. */
static bool at_sound_record(struct usp_input *input)
{
    struct perf_event_header header = usp_perf_header(usp_input_peek(input, HEADER_SIZE));
    bool wanted = header.type == PERF_RECORD_SAMPLE || header.type == PERF_RECORD_MMAP2 ||
                  header.type == PERF_RECORD_COMM || header.type == PERF_RECORD_FORK;
    if (!wanted || header.size <= 2 * HEADER_SIZE || header.size % sizeof(uint64_t))
        return false;
    struct usp_bytes bytes = usp_input_peek(input, header.size + HEADER_SIZE);
    return bytes.size == header.size ||
           is_plausible(usp_perf_header(usp_slice(bytes, header.size, HEADER_SIZE)));
}

/* The size of the data that follows a record without being counted in its header. */
static uint64_t trailing_size(struct usp_bytes record)
{
    struct usp_cursor body = usp_perf_body(record);
    uint32_t type = usp_perf_header(record).type;
    return type == USP_PERF_RECORD_TRACING_DATA ? usp_read_u32(&body)
           : type == USP_PERF_RECORD_AUXTRACE   ? usp_read_u64(&body)
                                                : 0;
}

static bool next_stored(struct usp_perf_stream *stream, struct usp_bytes *record)
{
    struct usp_input *input = &stream->input;
    bool cut = !usp_input_skip(input, stream->pending);
    stream->pending = 0;
    struct usp_bytes start = usp_input_peek(input, HEADER_SIZE);
    if (start.size == HEADER_SIZE && !is_plausible(usp_perf_header(start))) {
        note_damage(stream, "a record is corrupt");
        while (usp_input_skip(input, 1) && !at_sound_record(input))
            continue;
        start = usp_input_peek(input, HEADER_SIZE);
    }
    if (start.size) {
        size_t size = USP_MAX(usp_perf_header(start).size, HEADER_SIZE);
        *record = usp_input_peek(input, size);
        stream->pending = size + USP_MIN(trailing_size(*record), INT64_MAX);
        if (record->size == size)
            return true;
    }
    if (input->error_number)
        note_damage(stream, strerror(input->error_number));
    else if (cut || start.size || stream->plain_next < stream->plain_end)
        note_damage(stream, "the data is cut short");
    return false;
}

bool usp_perf_stream_next(struct usp_perf_stream *stream, struct usp_bytes *record)
{
    while (!next_unpacked(stream, record)) {
        if (!next_stored(stream, record))
            return false;
        uint32_t type = usp_perf_header(*record).type;
        if (type != USP_PERF_RECORD_COMPRESSED && type != USP_PERF_RECORD_COMPRESSED2) {
            stream->transient = !stream->input.mapped;
            return true;
        }
        start_unpacking(stream, *record);
    }
    stream->transient = true;
    return true;
}
