/* What a user can ask of an annotation. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct usp_annotate_options {
    size_t most_functions; /* for each event; the rest are only named */
    bool shows_all;        /* also the parts of a long function that are far from any sample */
    bool omits_instructions;
};
