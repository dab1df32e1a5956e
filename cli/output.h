/* Where a result goes. A file that already has the name stays as it is until the new one is kept.
 */
#pragma once

#include "export/export.h"
#include "export/summary.h"

#include <stdio.h>
#include <sys/stat.h>

struct output {
    FILE *stream;
    const char *name; /* for messages */
    char *path;
    char *temporary_path; /* NULL once the file has its name */
    bool replaces;        /* a file had the name already */
    bool is_private;      /* a file that no other user has been able to open */
    bool is_nameless;     /* not even the temporary path leads to it yet */
};

/* NULL and "-" are standard output. Those that return false have said why. */
bool output_open(struct output *output, const char *path);
/* Gives the file its name now, while it is still being written. Returns 0, or an errno. */
int output_publish(struct output *output);
bool output_finish(struct output *output);
void output_discard(struct output *output);

/* Whether the result would reach only this user. */
bool output_may_hold_kernel_addresses(const struct output *output, const struct usp_export *format);
/* Makes a new file no more readable than the file that it is made from. */
void output_restrict(const struct output *output, const struct stat *input);

/* False, after saying so, if `path` is also the input. Either may be NULL or "-". */
bool output_spares(const char *path, const char *input_path);
/* False, after saying so, if the ending of `path` promises a format that nothing here writes. */
bool output_name_is_honest(const char *path);
/* Whether what goes to standard output would be mixed into it. */
bool output_shares_stdout(const struct output *output);

/* Makes a closed pipe end the program with a message, and a file size limit a write error. */
void catch_write_signals(void);
/* `status`, unless what was printed straight to standard output did not get there. */
int finish_standard_output(int status);

void print_summary(const struct usp_summary *summary);
