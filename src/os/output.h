/* Where a result goes. A file that already has the name stays as it is until the new one is kept.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>

struct usp_output {
    FILE *stream;
    const char *name; /* for messages */
    char *path;
    char *temporary_path; /* NULL once the file has its name */
    bool replaces;        /* a file had the name already */
    bool is_private;      /* a file that no other user has been able to open */
    bool is_nameless;     /* not even the temporary path leads to it yet */
};

/* NULL and "-" are standard output. Those that return false have said why. */
bool usp_output_open(struct usp_output *output, const char *path);
/* Gives the file its name now, while it is still being written. Returns 0, or an errno. */
int usp_output_publish(struct usp_output *output);
bool usp_output_finish(struct usp_output *output);
void usp_output_discard(struct usp_output *output);

/* Makes a new file no more readable than the file that it is made from. */
void usp_output_restrict(const struct usp_output *output, const struct stat *input);

/* False, after saying so, if `path` is also the input. Either may be NULL or "-". */
bool usp_output_spares(const char *path, const char *input_path);
/* Whether what goes to standard output would be mixed into it. */
bool usp_output_shares_stdout(const struct usp_output *output);

/* Makes a closed pipe end the program with a message, and a file size limit a write error. */
void usp_catch_write_signals(void);
