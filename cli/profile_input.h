/* Reads a profile from files of any kind, for `report`, `diff` and `annotate`. */
#pragma once

#include "selection.h"

#include "input/perf_data/perf_data.h"
#include "os/output.h"

struct reading {
    /* Its `naming` and `keeps_samples` apply to every kind of input. */
    struct usp_perf_data_options perf;
    bool lists_samples; /* makes individual samples even if the input has only counts */
    struct selection selection;
};

enum {
    READ_NO_SYMBOLS = 1,
    READ_NO_INLINE,
    READ_SYSROOT,
    READ_KALLSYMS,
    FIRST_OTHER_OPTION,
};

/* clang-format off */
#define READING_OPTIONS \
    {"no-symbols", no_argument, NULL, READ_NO_SYMBOLS}, \
    {"no-inline", no_argument, NULL, READ_NO_INLINE}, \
    {"sysroot", required_argument, NULL, READ_SYSROOT}, \
    {"kallsyms", required_argument, NULL, READ_KALLSYMS}, \
    {"pid", required_argument, NULL, SELECT_PID}, \
    SELECTION_OPTIONS

#define READING_USAGE \
    "  --sysroot DIR      where the files of the profiled machine are\n" \
    "  --kallsyms FILE    a copy of the profiled machine's /proc/kallsyms\n" \
    "  --no-symbols       physical frames only, with no names\n" \
    "  --no-inline        function names, but no source lines or inlined calls\n" \
    SELECTION_USAGE \
    "  --pid ID,...       of these processes\n"
/* clang-format on */

void reading_init(struct reading *reading);
void reading_deinit(struct reading *reading);

/* Takes only the options for names and files, for a verb that has a selection of its own. */
void take_input_option(int option, struct reading *reading);
/* These two return 0, or an exit status after printing why. Unrelated options are ignored. */
int take_reading_option(const struct verb *verb, int option, struct reading *reading);
/* Also checks that `output_path`, which may be NULL, would overwrite none of the input's files. */
int check_reading(const struct reading *reading, const char *path, const char *output_path);

/*
 * Prints any problems, and returns the exit status. Unless that is STATUS_FAILURE, `*profile` has a
 * title, and the caller must destroy it. Unless the input is a perf.data, `output` is
 * made no more readable than the input.
 */
int read_profile(const struct reading *reading, const char *path, const struct usp_output *output,
                 struct usp_profile **profile);
