/* Reads a perf.data, in file, pipe or directory form, into a named profile. */
#pragma once

#include "input/input.h"
#include "process/namer.h"
#include "profile/recording.h"

struct usp_perf_data_options {
    const char *directory; /* where the rest of a directory form would be, or NULL */
    const char *sysroot;   /* or NULL */
    const char *kallsyms;  /* or NULL */
    enum usp_naming naming;
    bool keeps_samples;
    void (*reading_progress)(uint64_t done, uint64_t total); /* in bytes; total may be 0 */
    usp_naming_progress *naming_progress;
};

/*
 * Takes over `input`. Unless the outcome is USP_NOTHING, `*profile` is the caller's to destroy.
 * Unless it is USP_WHOLE, `error` says why; it names no file.
 */
enum usp_outcome usp_perf_data_read(struct usp_input *input,
                                    const struct usp_perf_data_options *options,
                                    struct usp_profile **profile, struct usp_error *error);
