/* Reads and filters a profile for `report` and `diff`: a recording, perf.data or folded stacks. */
#pragma once

#include "cli.h"

#include "input/perf_data/perf_data.h"
#include "os/output.h"
#include "profile/filter.h"

struct reading {
    /* Its `naming` and `keeps_samples` apply to every kind of input. */
    struct usp_perf_data_options perf;
    bool lists_samples; /* makes individual samples even if the input has only counts */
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

/* These two return 0, or an exit status after printing why. Unrelated options are ignored. */
int take_reading_option(const struct verb *verb, int option, struct reading *reading);
/* Also checks that `output_path`, which may be NULL, would overwrite none of the input's files. */
int check_reading(const struct reading *reading, const char *path, const char *output_path);

/*
 * Prints any problems, and returns the exit status. Unless that is STATUS_FAILURE, `*profile` has a
 * title, and the caller must destroy it. If the input is a recording or folded stacks, `output` is
 * made no more readable than the input.
 */
int read_profile(const struct reading *reading, const char *path, const struct usp_output *output,
                 struct usp_profile **profile);
