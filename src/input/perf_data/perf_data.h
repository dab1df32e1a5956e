/* Reads a perf.data, in file, pipe or directory form, into a profile whose frames are named. */
#pragma once

#include "input/input.h"
#include "process/namer.h"
#include "profile/recording.h"

struct usp_perf_data_options {
    const char *directory; /* holds the other files of the directory form; or NULL */
    const char *sysroot;   /* or NULL */
    const char *kallsyms;  /* or NULL */
    enum usp_naming naming;
    bool keeps_samples;
    void (*reading_progress)(uint64_t done, uint64_t total); /* in bytes; total may be 0 */
    usp_naming_progress *naming_progress;
};

/*
 * Takes ownership of `input`. Unless the outcome is USP_NOTHING, the caller must destroy
 * `*profile`. Unless it is USP_WHOLE, `error` says why, without naming the file.
 */
enum usp_outcome usp_perf_data_read(struct usp_input *input,
                                    const struct usp_perf_data_options *options,
                                    struct usp_profile **profile, struct usp_error *error);
