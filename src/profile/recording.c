#include "profile/recording.h"

#include "base/cursor.h"
#include "profile/chunk.h"

#include <zstd.h>

static const char file_magic[8] = "UNSPOOL";
static const char chunk_magic[4] = {'U', 'S', 'P', 'C'};

enum {
    FORMAT_VERSION = 1,
    /* Keeps a reader's memory in proportion to the file. Real chunks expand less than tenfold. */
    MOST_EXPANSION = 100,
    /* Damaged chunks may overlap. Reading stops once they add up to this many times the file. */
    MOST_PASSES = 4,
};

void usp_recording_begin(FILE *out)
{
    uint32_t version = FORMAT_VERSION;
    fwrite(file_magic, sizeof file_magic, 1, out);
    fwrite(&version, sizeof version, 1, out);
    fflush(out);
}

static void write_chunk(const void *compressed, uint32_t size, FILE *out)
{
    fwrite(chunk_magic, sizeof chunk_magic, 1, out);
    fwrite(&size, sizeof size, 1, out);
    fwrite(compressed, 1, size, out);
    fflush(out);
}

/* Pads a chunk that exceeds MOST_EXPANSION with a skippable frame (RFC 8878, 3.1.2). */
static void pad(uint8_t **compressed, size_t plain_size)
{
    size_t least = plain_size / MOST_EXPANSION + 1;
    if (arrlenu(*compressed) >= least)
        return;
    uint32_t header[] = {ZSTD_MAGIC_SKIPPABLE_START, (uint32_t)(least - arrlenu(*compressed))};
    memcpy(arraddnptr(*compressed, sizeof header), header, sizeof header);
    memset(arraddnptr(*compressed, header[1]), 0, header[1]);
}

void usp_recording_append(const struct usp_profile *chunk, FILE *out)
{
    uint8_t *plain = usp_chunk_encode(chunk);
    size_t room = ZSTD_compressBound(arrlenu(plain));
    uint8_t *compressed = NULL;
    arrsetlen(compressed, room);
    ZSTD_CCtx *compressor = usp_allocated(ZSTD_createCCtx());
    ZSTD_CCtx_setParameter(compressor, ZSTD_c_checksumFlag, 1);
    size_t size = ZSTD_compress2(compressor, compressed, room, plain, arrlenu(plain));
    /* The buffer fits the worst case, so compression fails only if memory runs out. */
    usp_allocated(ZSTD_isError(size) ? NULL : compressed);
    arrsetlen(compressed, size);
    pad(&compressed, arrlenu(plain));
    write_chunk(compressed, (uint32_t)arrlenu(compressed), out);
    arrfree(compressed);
    ZSTD_freeCCtx(compressor);
    arrfree(plain);
}

void usp_recording_append_names(const struct usp_profile *chunk, FILE *out)
{
    struct usp_profile names = *chunk;
    names.frames = NULL;
    names.nodes = NULL;
    names.traces = NULL;
    names.samples = NULL;
    names.lost_count = names.throttle_count = 0;
    names.cpu_ns = names.sampled_cpu_ns = 0;
    names.unsampled_cause = 0;
    usp_recording_append(&names, out);
}

void usp_recording_end(FILE *out)
{
    write_chunk("", 0, out);
}

bool usp_is_recording(struct usp_bytes start)
{
    return start.size >= sizeof file_magic && !memcmp(start.data, file_magic, sizeof file_magic);
}

static bool add_chunk(struct usp_bytes compressed, struct usp_profile *profile)
{
    unsigned long long size = ZSTD_getFrameContentSize(compressed.data, compressed.size);
    bool is_bounded = size <= (uint64_t)MOST_EXPANSION * compressed.size;
    USP_AUTO_FREE uint8_t *plain = is_bounded ? malloc(size + 1) : NULL;
    return plain && ZSTD_decompress(plain, size, compressed.data, compressed.size) == size &&
           usp_chunk_decode((struct usp_bytes){plain, size}, profile);
}

/* Reads the chunk at the cursor. If it is damaged, leaves the cursor and adds to `wasted`. */
static bool read_chunk(struct usp_cursor *file, struct usp_profile *profile, bool *is_last,
                       uint64_t *wasted)
{
    struct usp_cursor cursor = *file;
    struct usp_bytes magic = usp_read_bytes(&cursor, sizeof chunk_magic);
    struct usp_bytes compressed = usp_read_bytes(&cursor, usp_read_u32(&cursor));
    if (cursor.failed || memcmp(magic.data, chunk_magic, magic.size) != 0)
        return false;
    if (compressed.size && !add_chunk(compressed, profile)) {
        *wasted += compressed.size;
        return false;
    }
    *is_last = compressed.size == 0;
    *file = cursor;
    return true;
}

enum usp_outcome usp_recording_read(struct usp_bytes file, struct usp_profile *profile,
                                    struct usp_error *error)
{
    struct usp_cursor cursor = usp_cursor_at(file, sizeof file_magic);
    uint32_t version = usp_read_u32(&cursor);
    if (cursor.failed) {
        usp_fail(error, "the recording is cut short in its header");
        return USP_NOTHING;
    }
    if (version != FORMAT_VERSION) {
        usp_fail(error,
                 "the recording has format version %u, and this Unspool reads version %d; "
                 "use a newer release",
                 version, FORMAT_VERSION);
        return USP_NOTHING;
    }
    profile->was_named = true;
    bool ended = false;
    size_t damaged_at = 0;
    for (uint64_t wasted = 0; usp_cursor_left(&cursor) && wasted <= MOST_PASSES * file.size;) {
        size_t offset = usp_cursor_offset(&cursor);
        if (read_chunk(&cursor, profile, &ended, &wasted))
            continue;
        usp_skip(&cursor, 1);
        const uint8_t *next =
            memmem(cursor.next, usp_cursor_left(&cursor), chunk_magic, sizeof chunk_magic);
        usp_skip(&cursor, next ? (size_t)(next - cursor.next) : usp_cursor_left(&cursor));
        if (!damaged_at && (next || ended))
            damaged_at = offset;
    }
    if (damaged_at)
        usp_fail(error, "the recording is corrupt at byte %zu; damaged chunks are left out",
                 damaged_at);
    else if (!ended)
        usp_fail(error, "the recording is cut short: it is still being written, its recorder was "
                        "killed, or a copy is incomplete");
    return ended && !damaged_at ? USP_WHOLE : profile->sample_count ? USP_PARTIAL : USP_NOTHING;
}
