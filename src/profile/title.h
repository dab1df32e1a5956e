/*
 * Derives a profile's title from a command line. Arguments may be passwords, so the title has only
 * the program and what it runs: a script, a module, a jar, a main class or another program.
 */
#pragma once

/* `argv` ends with NULL. The result is from malloc. */
char *usp_title_of_command(char *const *argv);

/* The same for an old recording's title, which may be a command line joined with spaces. */
char *usp_title_without_arguments(const char *old_title);
