/* A profile that a verb reads: a recording, a perf.data or folded stacks, and the part to keep. */
#pragma once

#include "cli.h"

#include "input/perf_data/perf_data.h"
#include "os/output.h"
#include "profile/filter.h"

struct reading {
    struct usp_perf_data_options perf; /* of which its naming and `keeps_samples` are for all */
    bool lists_samples;                /* even those that the input only counts */
    bool hides_interpreter;
    const char *event;
    struct usp_filter filter;
};

enum {
    READ_NO_SYMBOLS = 1,
    READ_NO_INLINE,
    READ_HIDE_INTERPRETER,
    READ_SYSROOT,
    READ_KALLSYMS,
    READ_EVENT,
    READ_PID,
    READ_TID,
    READ_COMM,
    READ_FUNCTION,
    READ_MATCHING,
    READ_FROM,
    READ_TO,
    FIRST_OTHER_OPTION,
};

/* clang-format off */
#define READING_OPTIONS \
    {"no-symbols", no_argument, NULL, READ_NO_SYMBOLS}, \
    {"no-inline", no_argument, NULL, READ_NO_INLINE}, \
    {"hide-interpreter", no_argument, NULL, READ_HIDE_INTERPRETER}, \
    {"sysroot", required_argument, NULL, READ_SYSROOT}, \
    {"kallsyms", required_argument, NULL, READ_KALLSYMS}, \
    {"event", required_argument, NULL, READ_EVENT}, \
    {"pid", required_argument, NULL, READ_PID}, \
    {"tid", required_argument, NULL, READ_TID}, \
    {"comm", required_argument, NULL, READ_COMM}, \
    {"function", required_argument, NULL, READ_FUNCTION}, \
    {"matching", required_argument, NULL, READ_MATCHING}, \
    {"from", required_argument, NULL, READ_FROM}, \
    {"to", required_argument, NULL, READ_TO}

#define READING_USAGE \
    "  --no-symbols       physical frames only, with no names\n" \
    "  --no-inline        function names, but no source lines or inlined calls\n" \
    "  --hide-interpreter leave out Node's, Python's or Ruby's own native frames\n" \
    "  --sysroot DIR      where the files of the profiled machine are\n" \
    "  --kallsyms FILE    a copy of the profiled machine's /proc/kallsyms\n" \
    "\n" \
    "Only the samples:\n" \
    "  --event NAME       of this event\n" \
    "  --pid ID,...       of these processes\n" \
    "  --tid ID,...       of these threads\n" \
    "  --comm NAME        of threads with this name; may be repeated\n" \
    "  --function TEXT    with a function whose name holds TEXT; may be repeated\n" \
    "  --matching REGEX   the same, by an extended regular expression\n" \
    "  --from S, --to S   between so many seconds after the first sample\n"
/* clang-format on */

void reading_init(struct reading *reading);
void reading_deinit(struct reading *reading);

/* These two return 0, or an exit status after saying why. Other options are passed over. */
int take_reading_option(const struct verb *verb, int option, struct reading *reading);
/* Also that `output_path`, which may be NULL, is none of the input's files. */
int check_reading(const struct reading *reading, const char *path, const char *output_path);

/*
 * Says what is amiss, and returns the exit status. Unless that is STATUS_FAILURE, `*profile` is the
 * caller's to destroy, and has a title. `output` is made as private as a recording or folded
 * stacks.
 */
int read_profile(const struct reading *reading, const char *path, const struct usp_output *output,
                 struct usp_profile **profile);
