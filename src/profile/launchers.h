/* Interpreters and wrappers: programs whose command line names something else to run. */
#pragma once

#include <stdbool.h>

/*
 * Letters are options as getopt has them. Lists are fnmatch patterns for whole words, with spaces
 * between them. NULL is empty. An option that is not given here ends the title, since the next word
 * may be its value; so do those, like -c and -e, after which no script follows.
 */
struct usp_launcher {
    const char *names;
    const char *flag_letters;
    const char *value_letters; /* the value is the rest of the word, or else the next word */
    const char *flags;         /* options that are complete in one word, as is any --name=value */
    const char *values;        /* options whose value is the next word */
    const char *final;         /* options that end the title although they have that form */
    const char *selectors;     /* options whose value is what runs */
    const char *scripts;       /* the usual names of what it runs; NULL if that is a command */
    const char *verb;          /* a word that must come first */
    bool has_operand;          /* a number comes before the command, as timeout's duration does */
};

/* NULL if `program`, a name or a path, is not a launcher. */
const struct usp_launcher *usp_launcher_named(const char *program);

bool usp_list_matches(const char *list, const char *word);
