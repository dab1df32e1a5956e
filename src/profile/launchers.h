/*
 * Describes the options of launchers: interpreters and wrappers, such as python and sudo, whose
 * command line names something else to run. title.c uses this to find that name.
 */
#pragma once

#include <stdbool.h>

/*
 * Letters are short options, as in getopt. Lists are fnmatch patterns for whole words, separated by
 * spaces. NULL means empty. An option that is not listed ends the title, because the next word may
 * be its value. Options that no script follows, like -c and -e, are therefore left out.
 */
struct usp_launcher {
    const char *names;
    const char *flag_letters;
    const char *value_letters; /* the value is the rest of the word, or else the next word */
    const char *flags;         /* options complete in one word, as is any --name=value */
    const char *values;        /* options whose value is the next word */
    const char *final;         /* options that end the title, even if they look like flags */
    const char *selectors;     /* options whose value is the thing to run */
    const char *scripts;       /* the usual names of scripts; NULL if it runs commands */
    const char *verb;          /* a word that must come first */
    bool has_operand;          /* a number comes before the command, as timeout's duration does */
};

/* `program` is a name or a path. Returns NULL if it is not a launcher. */
const struct usp_launcher *usp_launcher_named(const char *program);

bool usp_list_matches(const char *list, const char *word);
