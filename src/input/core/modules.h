/* Opens the files that a core's process had loaded, and refuses any that differs from what ran. */
#pragma once

#include "input/core/file.h"
#include "process/tasks.h"

struct usp_core_options {
    const char *path;
    const char *exe_path; /* replaces the program that the core names; or NULL */
    const char *sysroot;  /* or NULL */
};

/* Where a file was loaded, according to the core. Unknown fields are 0. */
struct usp_core_load {
    uint64_t header; /* the address of the file's first byte */
    uint64_t bias;   /* the link map gives these two */
    uint64_t dynamic;
    uint64_t entry; /* set only for the program */
    /* For a file inside another: the offset of a mapping of its code, whose address `header` is. */
    uint64_t code_offset;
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
    struct usp_space *space;    /* of the core's process in `tasks`; the owner sets it */
    bool has_too_many_mappings; /* so the rest are left out */
};

void usp_core_modules_init(struct usp_core_modules *modules, const struct usp_core_file *core,
                           const struct usp_core_options *options);
void usp_core_modules_deinit(struct usp_core_modules *modules);

/*
 * Returns the module for a file, or for "[vdso]" or "//anon", whose bytes are in the core itself.
 */
struct usp_module *usp_core_module(struct usp_core_modules *modules, const char *path,
                                   struct usp_core_load load);
/* Returns the module of a file inside the one at `path` that has this code, or NULL. */
struct usp_module *usp_core_embedded_module(struct usp_core_modules *modules, const char *path,
                                            const struct usp_core_mapping *code);
void usp_core_map(struct usp_core_modules *modules, struct usp_mapping mapping);

/* Opens a loaded file's first page, with its segments and build id. NULL if it was not dumped. */
struct usp_object *usp_core_header_at(const struct usp_core_file *core, uint64_t address);
/* Returns the load bias: a run-time address less the file's own. */
uint64_t usp_core_bias(const struct usp_object *object, const struct usp_core_load *load);
/* Returns the run-time address of the file's dynamic section, or 0. */
uint64_t usp_core_dynamic_address(const struct usp_object *object, uint64_t bias);
