#include "input/formats.h"

#include "base/cursor.h"
#include "input/folded.h"
#include "input/input.h"
#include "input/jsonl.h"
#include "input/perf_script/perf_script.h"
#include "input/pprof/pprof.h"

#include <libdeflate.h>

enum {
    GZIP_MAGIC = 0x8b1f,
    LARGEST_GUNZIPPED_MB = 256,
    MOST_DEFLATE_RATIO = 1032, /* a match of 258 bytes takes at least two bits */
};

struct format {
    bool (*recognises)(struct usp_bytes start);
    enum usp_outcome (*read)(struct usp_bytes file, bool lists_samples, struct usp_profile *profile,
                             struct usp_error *error);
};

static enum usp_outcome read_recording(struct usp_bytes file, bool lists_samples,
                                       struct usp_profile *profile, struct usp_error *error)
{
    (void)lists_samples;
    return usp_recording_read(file, profile, error);
}

/* Folded stacks come last, since any line that ends in a number passes for one. */
static const struct format formats[] = {
    {usp_is_recording, read_recording}, {usp_is_pprof, usp_pprof_read},
    {usp_is_jsonl, usp_jsonl_read},     {usp_is_perf_script, usp_perf_script_read},
    {usp_is_folded, usp_folded_read},
};

static const struct format *format_of(struct usp_bytes file)
{
    for (size_t i = 0; i < USP_COUNT(formats); i++)
        if (formats[i].recognises(usp_slice_up_to(file, 0, USP_INPUT_MOST_PEEKED)))
            return &formats[i];
    return NULL;
}

static bool is_gzipped(struct usp_bytes start)
{
    return usp_unsigned_at(start, 0, sizeof(uint16_t)) == GZIP_MAGIC;
}

bool usp_is_named_profile(struct usp_bytes start)
{
    return is_gzipped(start) || format_of(start);
}

/* Returns the contents of all the file's members, from malloc; or NULL. */
static uint8_t *gunzip(struct usp_bytes file, size_t *size, struct usp_error *error)
{
    size_t room = USP_MIN(file.size * MOST_DEFLATE_RATIO, (size_t)LARGEST_GUNZIPPED_MB << 20);
    uint8_t *plain = usp_realloc(NULL, room);
    struct libdeflate_decompressor *decompressor = usp_allocated(libdeflate_alloc_decompressor());
    enum libdeflate_result result = LIBDEFLATE_SUCCESS;
    for (*size = 0; result == LIBDEFLATE_SUCCESS && is_gzipped(file);) {
        size_t taken = 0;
        size_t given = 0;
        result = libdeflate_gzip_decompress_ex(decompressor, file.data, file.size, plain + *size,
                                               room - *size, &taken, &given);
        file = usp_bytes_from(file, taken);
        *size += given;
    }
    libdeflate_free_decompressor(decompressor);
    if (result == LIBDEFLATE_SUCCESS)
        return plain;
    if (result == LIBDEFLATE_INSUFFICIENT_SPACE && room == (size_t)LARGEST_GUNZIPPED_MB << 20)
        usp_fail(error, "a gzip file that holds more than %d MB; decompress it first",
                 LARGEST_GUNZIPPED_MB);
    else
        usp_fail(error, "a gzip file that is damaged or cut short");
    free(plain);
    return NULL;
}

enum usp_outcome usp_named_profile_read(struct usp_bytes file, bool lists_samples,
                                        struct usp_profile *profile, struct usp_error *error)
{
    USP_AUTO_FREE uint8_t *plain = NULL;
    if (is_gzipped(file)) {
        size_t size;
        plain = gunzip(file, &size, error);
        if (!plain)
            return USP_NOTHING;
        file = (struct usp_bytes){plain, size};
    }
    const struct format *format = format_of(file);
    if (format)
        return format->read(file, lists_samples, profile, error);
    usp_fail(error, "%s",
             plain ? "a gzip file that holds no profile, or a perf.data; decompress that first"
                   : "not a profile");
    return USP_NOTHING;
}
