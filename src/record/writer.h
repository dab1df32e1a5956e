/* Names and stores a recording's chunks on a thread of its own, so that sampling never waits. */
#pragma once

#include "process/namer.h"
#include "profile/summary.h"

enum {
    /* Together they leave time to write a sample within the second. */
    USP_USUAL_CHUNK_NS = 800000000,
    USP_LONGEST_UNSAVED_NS = 100000000,
};

/* Where chunks go. */
struct usp_sink {
    /* These three are called one at a time. They return 0, or an errno that ends sampling. */
    /*
     * If not NULL, gets a copy of each chunk whose names are late, in order, before `store` does.
     * A sink without it cannot wait for names: when they are late, `store` gets chunks with none.
     */
    int (*save)(struct usp_sink *sink, const struct usp_profile *unnamed);
    int (*store)(struct usp_sink *sink, struct usp_profile *chunk);
    int (*finish)(struct usp_sink *sink);
    /* If not NULL, reads standard input when that is ready. Returns false to end sampling. */
    bool (*take_input)(struct usp_sink *sink);
    uint64_t chunk_ns;
    bool keeps_time; /* it gets empty chunks too, whose times end as they were taken, and shows its
                        own progress */
};

/* Takes over `kernel`. */
struct usp_writer *usp_writer_start(enum usp_naming naming, struct usp_kernel_symbols *kernel,
                                    struct usp_sink *sink);
/* Takes over `chunk`. */
void usp_writer_submit(struct usp_writer *writer, struct usp_raw_profile *chunk);
/* Why the output cannot be written, as an errno; 0 while it can. */
int usp_writer_error(struct usp_writer *writer);

/* No more chunks will come. */
void usp_writer_close(struct usp_writer *writer);
/* Waits a moment, and returns true once the output is complete. */
bool usp_writer_wait(struct usp_writer *writer);
/* Has the rest stored with no names, even a chunk whose naming has begun and may never end. */
void usp_writer_hurry(struct usp_writer *writer);
/*
 * Once the output is complete: frees the writer, and gives its summary. Returns false if a thread
 * was left naming or downloading; the modules must then stay, and the process must end with _exit.
 */
bool usp_writer_finish(struct usp_writer *writer, struct usp_summary *summary);
