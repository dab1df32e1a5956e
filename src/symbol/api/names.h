/* What the public handles of libunspool-names hold. */
#pragma once

#include "base/map.h"
#include "symbol/build_files.h"

#include <sys/stat.h>
#include <unspool/names.h>

/* Tells one version of one file from all others. A file that is known by its id has only that. */
struct usp_file_key {
    uint64_t device;
    uint64_t inode;
    uint64_t changed_ns;
    uint64_t size;
    uint64_t offset; /* of the mapping, as an archive may hold several; all ones for no mapping */
    struct usp_build_id id;
};

struct usp_names_file {
    struct usp_names *names;
    struct usp_file_key key;
    char *path;
    struct usp_build_files files;
    struct usp_symbolizer *symbolizer; /* from its first lookup until memory is short */
    size_t user_count;                 /* of handles and held processes */
    uint64_t last_used;
    uint64_t lookup_count; /* since the symbolizer was made */
    size_t memory;         /* as last counted */
};

struct usp_names {
    char *sysroot; /* "" for none */
    size_t memory_limit;
    uint32_t flags;

    struct usp_names_file **files;        /* stb_ds array */
    struct usp_names_process **processes; /* stb_ds array */
    uint64_t clock;                       /* counts uses */
    size_t memory;                        /* of all files */

    struct usp_error error;
    struct usp_source_frame frames[USP_MAX_INLINED];
};

/* files.c */
struct usp_file_key usp_file_key_of(const struct stat *status, uint64_t offset);
struct usp_names_file *usp_names_find_file(struct usp_names *names, const struct usp_file_key *key);
/* Takes over the objects in `files`, even when memory runs out and it returns NULL. */
struct usp_names_file *usp_names_add_file(struct usp_names *names, const struct usp_file_key *key,
                                          const char *path, struct usp_build_files files);
/* Spares `kept`, which may be NULL. */
void usp_names_shrink(struct usp_names *names, size_t size, const struct usp_names_file *kept);
void usp_names_destroy_files(struct usp_names *names);
/* Each fills in a zeroed result. After a failure it is not to be used. */
void usp_names_file_at_address(struct usp_names_file *file, uint64_t address,
                               struct usp_names_result *result);
void usp_names_file_at_offset(struct usp_names_file *file, uint64_t offset,
                              struct usp_names_result *result);
/* Sets a result's frames. */
void usp_names_answer(struct usp_names *names, const struct usp_symbol *symbols, size_t count,
                      struct usp_names_result *result);

/* processes.c. Those that return false set `names->error`. */
bool usp_names_process_name(struct usp_names *names, int32_t pid, uint64_t address,
                            struct usp_names_result *result);
bool usp_names_process_hold(struct usp_names *names, int32_t pid);
void usp_names_process_forget(struct usp_names *names, int32_t pid);
/* Forgets those that are not held, or with `is_all` every one. */
void usp_names_forget_processes(struct usp_names *names, bool is_all);
