/* Opens the binaries that a finished profile names, and refuses any that has been rebuilt. */
#pragma once

#include "symbol/search_path.h"
#include "symbol/symbolizer.h"

struct usp_binary_id {
    const char *path;
    const char *build_id;    /* in hexadecimal; "" if there is none */
    uint64_t code_layout;    /* 0 if unknown */
    uint64_t function_order; /* likewise */
};

struct usp_binary {
    struct usp_object *object;         /* NULL if the file that ran was not found */
    struct usp_symbolizer *symbolizer; /* likewise */
    char *problem;                     /* why not, for a person to read */
    uint64_t modified_ns;              /* as a Unix time; 0 if unknown */
};

/* Zero all but `search` to start. */
struct usp_binaries {
    struct usp_search_path search;
    struct {
        char *key;
        struct usp_binary *value;
    } * known;
};

/* Never returns NULL. The result lasts as long as `binaries`. */
const struct usp_binary *usp_binaries_find(struct usp_binaries *binaries, struct usp_binary_id id);
void usp_binaries_deinit(struct usp_binaries *binaries);
