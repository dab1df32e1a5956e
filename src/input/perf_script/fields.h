/*
 * Splits one line of `perf script` into its fields. -F can leave any of them out, and nothing is
 * quoted, so they are told apart by their form and by the widths that perf pads them to:
 *
 *   COMM [PID/]TID [CPU] MISC TIME: PERIOD EVENT: TRACEPOINT'S FIELDS  ADDRESS SYMBOL+OFFSET (FILE)
 *
 * With call chains, the last three follow on lines of their own, each after a tab.
 */
#pragma once

#include "base/common.h"

/* A part of a line. */
struct usp_words {
    const char *start;
    const char *end;
};

static inline size_t usp_words_length(struct usp_words words)
{
    return (size_t)(words.end - words.start);
}

struct usp_script_frame {
    uint64_t address;
    uint64_t offset;         /* in the symbol */
    struct usp_words symbol; /* empty if it is unknown, as is the file */
    struct usp_words file;
    bool is_inlined;
};

struct usp_script_heading {
    struct usp_words comm;
    int32_t pid; /* -1 if it is missing, as is the tid */
    int32_t tid;
    uint64_t time_ns;
    uint64_t period;
    struct usp_words event;
    struct usp_words record; /* a record that is no sample, from PERF_RECORD_ on */
    struct usp_script_frame frame;
    uint64_t cookie; /* of a deferred call chain, which is no sample; or 0 */
    bool has_id;
    bool has_cpu;
    bool has_time;
    bool has_frame;
};

/*
 * Any line passes for a heading that has only a thread's name. A name may end in a number, so
 * unless `expects_id` is set, a number counts as an id only if it is padded as one.
 */
struct usp_script_heading usp_script_heading(struct usp_words line, bool expects_id);
/* Returns false unless the line starts with an address. */
bool usp_script_frame(struct usp_words line, struct usp_script_frame *frame);
/* Whether it is the line that the field brstack, or one like it, adds to a call chain. */
bool usp_script_is_branches(struct usp_words line);

struct usp_script_source {
    struct usp_words file; /* empty if it is unknown */
    uint32_t line;
    bool is_inlined;
};

/* Reads the line that the field srcline adds to a frame. */
struct usp_script_source usp_script_source(struct usp_words line);
