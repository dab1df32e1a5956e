/* Tells the application's own functions from those of libraries, runtimes and the system. */
#pragma once

#include "profile/profile.h"

/* Later ones are closer to the application. */
enum usp_author {
    USP_AUTHOR_KERNEL,
    USP_AUTHOR_SYSTEM,  /* the C library and its like */
    USP_AUTHOR_RUNTIME, /* a language's virtual machine or standard library */
    USP_AUTHOR_LIBRARY, /* an installed package */
    USP_AUTHOR_APPLICATION,
};

/* Goes by the names of the function, its source file and its module. `line` may be all zeros. */
enum usp_author usp_author_of(const struct usp_profile *profile,
                              const struct usp_location *location, const struct usp_line *line);
