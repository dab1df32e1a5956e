/* Opens the files that a core's process had loaded, and refuses any that is not the one that ran.
 */
#pragma once

#include "input/core/file.h"
#include "process/tasks.h"

struct usp_core_options {
    const char *path;
    const char *exe_path; /* stands in for the core's own program; it and `sysroot` may be NULL */
    const char *sysroot;
};

/* Where a core says that a file was loaded. What it does not say is 0. */
struct usp_core_load {
    uint64_t header; /* the address of the file's first byte */
    uint64_t bias;   /* the link map gives these two */
    uint64_t dynamic;
    uint64_t entry; /* only the program has one */
};

/* It must not move once it is initialised. */
struct usp_core_modules {
    const struct usp_core_file *core;
    struct usp_core_options options;
    struct usp_tasks *tasks;
    struct usp_module *program;
    struct {
        char *key;
        struct usp_core_load value;
    } * loads;
    struct usp_space *space;    /* of the core's one process in that table; its owner sets it */
    bool has_too_many_mappings; /* so the rest are left out */
};

void usp_core_modules_init(struct usp_core_modules *modules, const struct usp_core_file *core,
                           const struct usp_core_options *options);
void usp_core_modules_deinit(struct usp_core_modules *modules);

/* The module for a file, or for "[vdso]" or "//anon", which the core itself holds. */
struct usp_module *usp_core_module(struct usp_core_modules *modules, const char *path,
                                   struct usp_core_load load);
void usp_core_map(struct usp_core_modules *modules, struct usp_mapping mapping);

/* A loaded file's first page, which has its segments and its build id; NULL if it was not dumped.
 */
struct usp_object *usp_core_header_at(const struct usp_core_file *core, uint64_t address);
/* What was added to the file's own addresses. */
uint64_t usp_core_bias(const struct usp_object *object, const struct usp_core_load *load);
/* Where the file's dynamic section was, or 0. */
uint64_t usp_core_dynamic_address(const struct usp_object *object, uint64_t bias);
