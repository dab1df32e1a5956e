/* Finds the functions of a profile that a user means by a name. */
#pragma once

#include "profile/profile.h"

/*
 * A function is its name, its file and, if it is native, its binary. Its inlined copies and the
 * parts that a compiler split off, such as NAME.cold, belong to it.
 */
struct usp_profile_function {
    usp_id name; /* without the suffix of a part */
    usp_id file;
    usp_id module_path;
    usp_id build_id;
    uint32_t layout_hash; /* one build id may stand for several files */
    uint32_t kind;
};

/* One line of a location, at which a function runs. Depth 0 is the innermost inlined call. */
struct usp_function_site {
    uint32_t function;
    uint32_t depth;
};

struct usp_functions {
    struct usp_profile_function *all; /* stb_ds array */
    struct usp_function_site **sites; /* stb_ds array by location, of stb_ds arrays */
};

/*
 * Keeps the closest matches that have samples: the whole name, else its last parts, as `total` is
 * of Cart::total(int), else any piece of it. "NAME (FILE)" chooses by the end of a path too.
 */
struct usp_functions usp_find_functions(struct usp_profile *profile, const char *wanted);
void usp_functions_deinit(struct usp_functions *functions);

/* The name that reports give to the location's line at `depth`, which it may lack. */
usp_id usp_name_at(struct usp_profile *profile, const struct usp_location *location,
                   uint32_t depth);
/* The function's own word in its name, as a definition has it. From malloc. */
char *usp_function_word(const char *name);
