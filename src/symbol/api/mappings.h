/* A running process's mappings as they were last read, and the ways from one to its file. */
#pragma once

#include "base/arena.h"
#include "base/maps.h"
#include "symbol/api/names.h"

struct usp_names_mapping {
    struct usp_maps_line line;
    /* Only in a process that is held. */
    struct usp_names_file *file;
    const char *problem; /* why it has no file, though it should; or NULL */
};

struct usp_names_mappings {
    int32_t pid;
    int32_t tid;                    /* a thread that was alive */
    struct usp_names_mapping *list; /* stb_ds array, in order */
    struct usp_arena text;
};

/* Fills in `mappings`, which is left empty if that fails. */
bool usp_names_mappings_read(struct usp_names_mappings *mappings, int32_t pid,
                             struct usp_error *error);
/* Lets go of their files too. */
void usp_names_mappings_deinit(struct usp_names_mappings *mappings);

/* The executable one that holds `address`, or NULL. */
struct usp_names_mapping *usp_names_mapping_at(const struct usp_names_mappings *mappings,
                                               uint64_t address);
/* Whether /proc shows that a mapping of a file is still there. */
bool usp_names_mapping_is_current(const struct usp_names_mappings *mappings,
                                  const struct usp_maps_line *line);
/* Whether a file should be behind it. */
bool usp_names_mapping_has_file(const struct usp_maps_line *line);

/*
 * The file whose code is in a mapping, or NULL with `names->error` set. If the process has copied
 * a file's code to other memory, that is found too, and the mapping's offset becomes the file's.
 */
struct usp_names_file *usp_names_mapping_file(struct usp_names *names,
                                              const struct usp_names_mappings *mappings,
                                              struct usp_names_mapping *mapping);
