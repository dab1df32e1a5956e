/* Where a result goes. A file that already has the name stays as it is until the new one is kept.
 */
#pragma once

#include "export/summary.h"

#include <stdio.h>

struct output {
    FILE *stream;
    const char *name; /* for messages */
    char *path;
    char *temporary_path; /* NULL once the file has its name */
    bool is_nameless;     /* not even the temporary path leads to it yet */
};

/* NULL and "-" are standard output. Those that return false have said why. */
bool output_open(struct output *output, const char *path);
/* Gives the file its name now, while it is still being written. */
bool output_publish(struct output *output);
bool output_finish(struct output *output);
void output_discard(struct output *output);

/* False, after saying so, if `path` is also the input. Either may be NULL or "-". */
bool output_spares(const char *path, const char *input_path);
/* False, after saying so, if the ending of `path` promises a format that nothing here writes. */
bool output_name_is_honest(const char *path);
/* Whether what goes to standard output would be mixed into it. */
bool output_shares_stdout(const struct output *output);

void print_summary(const struct usp_summary *summary);
