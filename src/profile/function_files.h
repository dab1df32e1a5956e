/*
 * A function is its name, its module and its source file. But a profile has only the file of each
 * line, and some lines of a function lie in other files, or in none. This finds the function's own.
 */
#pragma once

#include "profile/profile.h"

struct usp_function_file {
    usp_id file;     /* the same string for all lines of one function; 0 if none has a file */
    bool holds_line; /* the line is in that file, though perhaps by another path */
};

/* Returns an array from malloc that is indexed like the profile's lines. */
struct usp_function_file *usp_function_files(const struct usp_profile *profile);
