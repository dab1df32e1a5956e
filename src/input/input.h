/* A file to report on: mapped if it is a regular one, else read as it comes. */
#pragma once

#include "base/error.h"

#include <time.h>

struct usp_input {
    int fd;
    bool mapped;
    struct usp_bytes bytes; /* all of a mapped file; of a stream, what the buffer holds */
    uint8_t *buffer;
    size_t next;      /* in `bytes` */
    size_t end;       /* reading stops here; a mapped file's reader may set both */
    size_t released;  /* how much of the mapping has been given back */
    uint64_t dropped; /* how much of a stream has left the buffer */
    int error_number;
    struct timespec modified; /* zero for a stream */
};

/* More than any one perf record, and than the start of any format. */
enum {
    USP_INPUT_MOST_PEEKED = 1 << 17
};

/* "-" is standard input. */
bool usp_input_open(struct usp_input *input, const char *path, struct usp_error *error);
/* Takes over `fd`. If that is -1, errno says why. */
bool usp_input_take(struct usp_input *input, int fd, struct usp_error *error);
void usp_input_close(struct usp_input *input);

/* The next `size` bytes, or fewer at the end. Those of a stream hold until the next call. */
struct usp_bytes usp_input_peek(struct usp_input *input, size_t size);
/* Returns false if the input ends first. */
bool usp_input_skip(struct usp_input *input, uint64_t size);

static inline uint64_t usp_input_offset(const struct usp_input *input)
{
    return input->dropped + input->next;
}

/* For formats that need to seek: copies a stream, so far only peeked at, to a temporary file. */
bool usp_input_make_mapped(struct usp_input *input, struct usp_error *error);
