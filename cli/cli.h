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
    int (*run)(int argc, char **argv); /* argv[0] is the verb */
};

extern const struct verb verb_record, verb_report, verb_stack, verb_table, verb_verify;
extern const struct verb verb_agent, verb_diff, verb_doctor, verb_top;

/* Says what is wrong with the arguments, and where to find the verb's options. */
USP_PRINTF(2) void say_misuse(const struct verb *verb, const char *format, ...);
/* Macros, so that a static analyser sees that they never yield success. */
#define fail(...) (usp_say(__VA_ARGS__), STATUS_FAILURE)
#define fail_usage(verb, ...) (say_misuse(verb, __VA_ARGS__), STATUS_FAILURE)

/* Returns `status`, unless what was printed to standard output did not get there. */
int finish_standard_output(int status);

/* getopt_long, which itself ends the program on --help and on a wrong option. */
int next_option(const struct verb *verb, int argc, char **argv, const char *letters,
                const struct option *options);
/* Takes only a number from 1 up. */
bool parse_whole_number(const char *text, int *number);
/* Takes 30, 0.5 or 30s, and 0. */
bool parse_seconds(const char *text, uint64_t *ns);
/* Takes 512K, 8M, 8MB or 8MiB, in either case; a bare number is in bytes. */
bool parse_size(const char *text, size_t *size);
/* False, after saying so, if `path` is given and is no directory. */
bool sysroot_exists(const char *path);
