/*
 * Opens the file or stream that a result is written to. A file is written without a name or under a
 * temporary one, so an existing file stays as it is until the new one is published.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/stat.h>

struct usp_output {
    FILE *stream;
    const char *name; /* for messages */
    char *path;
    char *temporary_path; /* NULL once the file has its final name */
    bool replaces;        /* a file with the final name already existed */
    bool is_private;      /* a file that no other user has been able to open */
    bool is_unlinked;     /* opened with O_TMPFILE, and not linked yet */
};

/* A `path` of NULL or "-" means standard output. The functions that return false print why. */
bool usp_output_open(struct usp_output *output, const char *path);
/* Gives the file its final name while it is still being written. Returns 0, or an errno. */
int usp_output_publish(struct usp_output *output);
bool usp_output_finish(struct usp_output *output);
void usp_output_discard(struct usp_output *output);

/* Restricts a new file's permissions, so that it is no more readable than its input. */
void usp_output_restrict(const struct usp_output *output, const struct stat *input);

/* Prints an error and returns false if `path` is also the input. Either may be NULL or "-". */
bool usp_output_spares(const char *path, const char *input_path);
/* Whether text written to standard output would end up in this output. */
bool usp_output_shares_stdout(const struct usp_output *output);

/* Makes SIGPIPE end the program with a message, and turns SIGXFSZ into a write error. */
void usp_catch_write_signals(void);
