/* Finds the files for lack of whose symbols much of a profile cannot be read. */
#pragma once

#include "profile/profile.h"

#include <stdio.h>

struct usp_nameless_file {
    char *key; /* its path */
    uint64_t count;
    char build_id[72];
    bool is_of_perf_data;
};

/* Zero it to initialise it. */
struct usp_missing_names {
    struct usp_nameless_file *files; /* stb_ds string map */
};

void usp_missing_names_add(struct usp_missing_names *missing, const struct usp_profile *profile);
void usp_missing_names_deinit(struct usp_missing_names *missing);

/* Prints each such file, and what would name it. `sample_count` is that of the user stacks. */
void usp_missing_names_print(const struct usp_missing_names *missing, uint64_t sample_count,
                             FILE *out);
