/* The options that choose a profile's samples and frames, whatever the profile came from. */
#pragma once

#include "cli.h"

#include "profile/filter.h"

/* Zero it to initialise it. */
struct selection {
    const char *event;
    struct usp_filter filter;
    bool hides_interpreter;
    bool hides_kernel;
    bool merges_threads;
    bool merges_pools;
    char *typed; /* the options that leave something out, as they were given; or NULL */
};

/* They start above all letters and all sampling options, so that a verb can take both. */
enum {
    SELECT_EVENT = 0x100,
    SELECT_PID,
    SELECT_TID,
    SELECT_COMM,
    SELECT_FUNCTION,
    SELECT_MATCHING,
    SELECT_LABEL,
    EXCLUDE_PID, /* in the same order as the six above */
    EXCLUDE_TID,
    EXCLUDE_COMM,
    EXCLUDE_FUNCTION,
    EXCLUDE_MATCHING,
    EXCLUDE_LABEL,
    SELECT_FROM,
    SELECT_TO,
    HIDE_INTERPRETER_FRAMES,
    HIDE_KERNEL_FRAMES,
    MERGE_THREADS,
    MERGE_POOLS,
    SELECTION_OPTIONS_END,
};

/* --pid is not among these, since it names the target of a verb that samples. */
/* clang-format off */
#define SELECTION_OPTIONS \
    {"event", required_argument, NULL, SELECT_EVENT}, \
    {"tid", required_argument, NULL, SELECT_TID}, \
    {"comm", required_argument, NULL, SELECT_COMM}, \
    {"function", required_argument, NULL, SELECT_FUNCTION}, \
    {"matching", required_argument, NULL, SELECT_MATCHING}, \
    {"label", required_argument, NULL, SELECT_LABEL}, \
    {"exclude-pid", required_argument, NULL, EXCLUDE_PID}, \
    {"exclude-tid", required_argument, NULL, EXCLUDE_TID}, \
    {"exclude-comm", required_argument, NULL, EXCLUDE_COMM}, \
    {"exclude-function", required_argument, NULL, EXCLUDE_FUNCTION}, \
    {"exclude-matching", required_argument, NULL, EXCLUDE_MATCHING}, \
    {"exclude-label", required_argument, NULL, EXCLUDE_LABEL}, \
    {"from", required_argument, NULL, SELECT_FROM}, \
    {"to", required_argument, NULL, SELECT_TO}, \
    {"hide-interpreter", no_argument, NULL, HIDE_INTERPRETER_FRAMES}, \
    {"hide-kernel", no_argument, NULL, HIDE_KERNEL_FRAMES}, \
    {"merge-threads", no_argument, NULL, MERGE_THREADS}, \
    {"merge-pools", no_argument, NULL, MERGE_POOLS}

#define SELECTION_USAGE \
    "  --hide-interpreter leave out Node's, Python's or Ruby's own native frames\n" \
    "  --hide-kernel      leave out the kernel's frames; their time goes to the caller\n" \
    "  --merge-threads    show all threads as one\n" \
    "  --merge-pools      show worker-1, worker-2 and their like as one, worker-*\n" \
    "\n" \
    "Leave out the samples:\n" \
    "  --exclude-pid ID,...     of these processes\n" \
    "  --exclude-tid ID,...     of these threads\n" \
    "  --exclude-comm NAME      of threads with this name\n" \
    "  --exclude-function TEXT  with a function whose name holds TEXT\n" \
    "  --exclude-matching REGEX the same, by an extended regular expression\n" \
    "  --exclude-label KEY=VALUE with this label\n" \
    "\n" \
    "Only the samples:\n" \
    "  --event NAME       of this event\n" \
    "  --from S, --to S   between so many seconds after the first sample\n" \
    "  --function TEXT    with a function whose name holds TEXT; may be repeated\n" \
    "  --matching REGEX   the same, by an extended regular expression\n" \
    "  --label KEY=VALUE  with this label, such as wait=lock; KEY alone takes any value\n" \
    "  --comm NAME        of threads with this name; * stands for any text\n" \
    "  --tid ID,...       of these threads\n"
/* clang-format on */

void selection_deinit(struct selection *selection);

/* These return 0, or an exit status after printing why. Unrelated options are ignored. */
int take_selection_option(const struct verb *verb, int option, struct selection *selection);
/* Fails if a range of time is wanted, and the profile has no times. */
int check_times(const struct selection *selection, const char *name,
                const struct usp_profile *profile);
/* Also fails if no sample is left. `name` stands for the profile in messages. */
int apply_selection(const struct selection *selection, const char *name,
                    struct usp_profile *profile);
