#include "profile/title.h"

#include "base/alloc.h"
#include "profile/launchers.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

struct reader {
    char *const *next;
    FILE *title;
    bool was_joined; /* the words were split at spaces, so one argument may be several */
    bool is_unsure;  /* the next word may be the rest of an option's value */
};

static const char *take_word(struct reader *reader)
{
    return *reader->next ? *reader->next++ : NULL;
}

static bool has_letter(const char *letters, char letter)
{
    return letters && strchr(letters, letter);
}

/* Adds the thing that the launcher runs to the title, unless `word` may be something else. */
static bool keep(struct reader *reader, const struct usp_launcher *launcher, const char *selector,
                 const char *word)
{
    /* Java reads options from @FILE, and a URL may hold a password. */
    if (!word || strchr("-+@", *word) || strchr(word, '=') || strstr(word, "://"))
        return false;
    if (reader->is_unsure && !selector &&
        !(launcher->scripts ? usp_list_matches(launcher->scripts, word)
                            : !!usp_launcher_named(word)))
        return false;
    fprintf(reader->title, " %s%s%s", selector ?: "", selector ? " " : "", word);
    return true;
}

/* Skips a word of short options, and its value. Returns false if the title ends there. */
static bool skip_letters(struct reader *reader, const struct usp_launcher *launcher,
                         const char *word)
{
    const char *letter = word + 1;
    while (*letter && has_letter(launcher->flag_letters, *letter))
        letter++;
    if (!*letter)
        return word[1]; /* a lone "-" is a script on standard input */
    const char option[] = {'-', *letter, '\0'};
    const char *value = letter[1] ? letter + 1 : take_word(reader);
    /* Java has no short options, so its -m never has a value joined to it. */
    if (launcher->flag_letters && usp_list_matches(launcher->selectors, option))
        keep(reader, launcher, option, value);
    reader->is_unsure = reader->was_joined;
    return has_letter(launcher->value_letters, *letter);
}

/* Skips an option and its value. Returns false if the title ends there. */
static bool skip_option(struct reader *reader, const struct usp_launcher *launcher,
                        const char *word)
{
    USP_AUTO_FREE char *name = usp_allocated(strndup(word, strcspn(word, "=")));
    const char *value = word[strlen(name)] ? word + strlen(name) + 1 : NULL;
    if (usp_list_matches(launcher->selectors, name)) {
        keep(reader, launcher, name, value ?: take_word(reader));
        return false;
    }
    bool takes_next = usp_list_matches(launcher->values, word);
    if (takes_next)
        take_word(reader);
    if (!takes_next && !usp_list_matches(launcher->flags, word) && !(value && word[1] == '-'))
        return *word == '-' && skip_letters(reader, launcher, word);
    reader->is_unsure = reader->was_joined && (takes_next || value || word[1] != '-');
    return true;
}

/* Reads up to the thing that the launcher runs. Returns it if it is a command, or else NULL. */
static const char *read_launcher(struct reader *reader, const struct usp_launcher *launcher)
{
    const char *word;
    if (launcher->verb) {
        if (!(word = take_word(reader)) || strcmp(word, launcher->verb) != 0)
            return NULL;
        fprintf(reader->title, " %s", word);
    }
    while ((word = take_word(reader)) && (*word == '-' || *word == '+')) {
        if (usp_list_matches(launcher->final, word))
            return NULL;
        if (!strcmp(word, "--")) {
            word = take_word(reader);
            reader->is_unsure = false;
            break;
        }
        if (!skip_option(reader, launcher, word))
            return NULL;
    }
    if (launcher->has_operand) {
        word = word && isdigit((unsigned char)*word) ? take_word(reader) : NULL;
        reader->is_unsure = false;
    }
    for (; !launcher->scripts && word && strchr(word, '='); word = take_word(reader))
        reader->is_unsure = reader->was_joined;
    return keep(reader, launcher, NULL, word) && !launcher->scripts ? word : NULL;
}

static char *title_of(char *const *argv, bool was_joined)
{
    char *text;
    size_t size;
    struct reader reader = {.next = argv,
                            .title = usp_allocated(open_memstream(&text, &size)),
                            .was_joined = was_joined};
    const char *program = take_word(&reader);
    fputs(program ?: "", reader.title);
    for (const struct usp_launcher *launcher;
         program && (launcher = usp_launcher_named(program));) {
        reader.is_unsure = false;
        program = read_launcher(&reader, launcher);
    }
    fclose(reader.title);
    return usp_allocated(text);
}

char *usp_title_of_command(char *const *argv)
{
    return title_of(argv, false);
}

char *usp_title_without_arguments(const char *old_title)
{
    bool names_process = strlen(old_title) < sizeof "a name of 15 ch (process 4194304)" &&
                         !fnmatch("* (process [0-9]*)", old_title, 0);
    if (names_process || !strcmp(old_title, "all processes") || !fnmatch("cgroup /*", old_title, 0))
        return usp_strdup(old_title);
    USP_AUTO_FREE char *copy = usp_strdup(old_title);
    char **words = NULL;
    for (char *rest = copy; rest;)
        arrput(words, strsep(&rest, " "));
    arrput(words, NULL);
    char *title = title_of(words, true);
    arrfree(words);
    return title;
}
