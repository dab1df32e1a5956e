/*
 * Names (symbolizes) a recording's chunks and passes them to a sink, in order. This happens on
 * background threads, so sampling never waits for debug files or for the disk. A chunk is the
 * profile of one short period.
 *
 * Call start, submit for each chunk, close, wait until it returns true, and then finish.
 */
#pragma once

#include "process/namer.h"
#include "profile/summary.h"

enum {
    /* Their sum leaves time to write each sample within a second of taking it. */
    USP_USUAL_CHUNK_NS = 800000000,
    USP_LONGEST_UNSAVED_NS = 100000000,
};

/* The destination of the chunks: a file, the agent, or the screen of `top`. */
struct usp_sink {
    /* The next three never run concurrently. They return 0, or an errno that ends sampling. */
    /*
     * Optional. If a chunk's names are late, `save` gets an unnamed copy before `store` gets the
     * named chunk. Copies arrive in order. A sink without `save` cannot wait for names: if they are
     * late, `store` gets the chunk unnamed.
     */
    int (*save)(struct usp_sink *sink, const struct usp_profile *unnamed);
    int (*store)(struct usp_sink *sink, struct usp_profile *chunk);
    int (*finish)(struct usp_sink *sink);
    /* Optional. Called when standard input is readable. Returns false to end sampling. */
    bool (*take_input)(struct usp_sink *sink);
    uint64_t chunk_ns;
    /*
     * If set, the sink gets a chunk for every period, even an empty one, and each chunk's time
     * range ends when the chunk was taken. The session then shows no progress line.
     */
    bool is_periodic;
};

/* Takes ownership of `kernel`. */
struct usp_writer *usp_writer_start(enum usp_naming naming, struct usp_kernel_symbols *kernel,
                                    struct usp_sink *sink);
/* Takes ownership of `chunk`. */
void usp_writer_submit(struct usp_writer *writer, struct usp_raw_profile *chunk);
/* Returns the errno of the sink's first failure, or 0. */
int usp_writer_error(struct usp_writer *writer);

/* Tells the writer that no more chunks will come. */
void usp_writer_close(struct usp_writer *writer);
/* Waits up to 100 ms, and returns true once the output is complete. */
bool usp_writer_wait(struct usp_writer *writer);
/*
 * Stores the remaining chunks without names, even a chunk whose naming has begun and may hang.
 * Chunks that were waiting for a download first get a moment to be named from local files, so call
 * this repeatedly until the output is complete.
 */
void usp_writer_flush(struct usp_writer *writer);
/*
 * Call once the output is complete. Frees the writer and fills in `summary`. Returns false if a
 * thread is still naming or downloading. The modules must then not be freed, and the process must
 * end with _exit.
 */
bool usp_writer_finish(struct usp_writer *writer, struct usp_summary *summary);
