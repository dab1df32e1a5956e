/* What the verbs share: exit statuses and the parsing of options. */
#pragma once

#include "base/error.h"
#include "os/log.h"

#include <getopt.h>

enum {
    STATUS_SUCCESS = 0,
    STATUS_PARTIAL = 1,
    STATUS_FAILURE = USP_STATUS_FAILURE
};

struct verb {
    const char *name;
    const char *purpose;
    const char *usage;
    void (*print_usage)(void);         /* in place of `usage`, for a text that is not fixed */
    int (*run)(int argc, char **argv); /* argv[0] is the verb */
};

extern const struct verb verb_record, verb_report, verb_stack, verb_table, verb_verify;
extern const struct verb verb_agent, verb_annotate, verb_diff, verb_doctor, verb_top;

/* Prints what is wrong with the arguments, and points to the verb's --help. */
USP_PRINTF(2) void say_usage_error(const struct verb *verb, const char *format, ...);
/* These are macros so that a static analyser can see that they never yield success. */
#define fail(...) (usp_say(__VA_ARGS__), STATUS_FAILURE)
#define fail_usage(verb, ...) (say_usage_error(verb, __VA_ARGS__), STATUS_FAILURE)

/* Flushes standard output. Returns `status`, or STATUS_FAILURE if the output was not written. */
int finish_standard_output(int status);

/* Like getopt_long, but exits on --help and on an invalid option. */
int next_option(const struct verb *verb, int argc, char **argv, const char *letters,
                const struct option *options);
/* Accepts only a number from 1 up. */
bool parse_whole_number(const char *text, int *number);
/* Accepts 30, 0.5 or 30s, and 0. */
bool parse_seconds(const char *text, uint64_t *ns);
/* Accepts 512K, 8M, 8MB or 8MiB, in either case. A bare number is in bytes. */
bool parse_size(const char *text, size_t *size);
/* Prints an error and returns false if `path` is given and is not a directory. */
bool sysroot_exists(const char *path);
/* Adds the argument of --source-dir to an stb_ds array. Returns 0, or a status after printing why.
 */
int take_source_directory(const char ***directories);
