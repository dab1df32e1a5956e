/* Reads a file to report on. A regular file is mapped, and anything else is read as a stream. */
#pragma once

#include "base/error.h"

#include <time.h>

struct usp_input {
    int fd;
    bool mapped;
    struct usp_bytes bytes; /* all of a mapped file; of a stream, what the buffer holds */
    uint8_t *buffer;
    size_t next;      /* the read position in `bytes` */
    size_t end;       /* reading stops here; a mapped file's reader may set this and `next` */
    size_t released;  /* how much of the mapping has been released with MADV_DONTNEED */
    uint64_t dropped; /* how much of a stream has left the buffer */
    int error_number;
    struct timespec modified; /* zero for a stream */
};

/* This is more than any perf record, and enough to recognise any format. */
enum {
    USP_INPUT_MOST_PEEKED = 1 << 17
};

/* "-" is standard input. */
bool usp_input_open(struct usp_input *input, const char *path, struct usp_error *error);
/* Takes ownership of `fd`. If `fd` is -1, errno must say why. */
bool usp_input_take(struct usp_input *input, int fd, struct usp_error *error);
void usp_input_close(struct usp_input *input);

/* Returns the next `size` bytes, or fewer at the end. A stream's are valid until the next call. */
struct usp_bytes usp_input_peek(struct usp_input *input, size_t size);
/* Returns false if the input ends first. */
bool usp_input_skip(struct usp_input *input, uint64_t size);

static inline uint64_t usp_input_offset(const struct usp_input *input)
{
    return input->dropped + input->next;
}

/*
 * For formats that need to seek: copies a stream to a temporary file, and maps that. The stream may
 * have been peeked at, but not skipped.
 */
bool usp_input_make_mapped(struct usp_input *input, struct usp_error *error);
