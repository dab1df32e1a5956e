/*
 * A profile's title, from a command line. Arguments may be passwords, so the title has only the
 * program and what it runs: a script, a module, a jar, a main class or another program.
 */
#pragma once

/* `argv` ends with NULL. From malloc. */
char *usp_title_of_command(char *const *argv);

/* For the title of an old recording, which may be a command's words with spaces between them. */
char *usp_title_without_arguments(const char *old_title);
