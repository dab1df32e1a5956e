/* Names and stores a recording's chunks on a thread of its own, so that sampling never waits. */
#pragma once

#include "export/summary.h"
#include "profile/namer.h"

enum {
    /* Together they leave time to write a sample within the second. */
    USUAL_CHUNK_NS = 800000000,
    LONGEST_UNSAVED_NS = 100000000,
};

/* Where chunks go. */
struct sink {
    /* These three are called one at a time. They return 0, or an errno that ends sampling. */
    /*
     * If not NULL, gets a copy of each chunk whose names are late, in order, before `store` does.
     * A sink without it cannot wait for names: when they are late, `store` gets chunks with none.
     */
    int (*save)(struct sink *sink, const struct usp_profile *unnamed);
    int (*store)(struct sink *sink, struct usp_profile *chunk);
    int (*finish)(struct sink *sink);
    /* If not NULL, reads standard input when that is ready. Returns false to end sampling. */
    bool (*take_input)(struct sink *sink);
    uint64_t chunk_ns;
    bool keeps_time; /* it gets empty chunks too, whose times end as they were taken, and shows its
                        own progress */
};

/* Takes over `kernel`. */
struct scribe *scribe_start(enum usp_naming naming, struct usp_kernel_symbols *kernel,
                            struct sink *sink);
/* Takes over `chunk`. */
void scribe_submit(struct scribe *scribe, struct usp_profile *chunk);
/* Why the output cannot be written, as an errno; 0 while it can. */
int scribe_error(struct scribe *scribe);

/* No more chunks will come. */
void scribe_close(struct scribe *scribe);
/* Waits a moment, and returns true once the output is complete. */
bool scribe_wait(struct scribe *scribe);
/* Has the rest stored with no names, even a chunk whose naming has begun and may never end. */
void scribe_hurry(struct scribe *scribe);
/*
 * Once the output is complete: frees the scribe, and gives its summary. Returns false if a thread
 * was left naming or downloading; the modules must then stay, and the process must end with _exit.
 */
bool scribe_finish(struct scribe *scribe, struct usp_summary *summary);
