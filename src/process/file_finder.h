/* Finds the very file that a process mapped, and refuses one that has taken its place. */
#pragma once

#include "walk/module.h"

#include <time.h>

enum {
    USP_LARGEST_VDSO = 1 << 20,
    USP_MOST_ANCESTORS = 4,
};

/* Zeroed, it looks at paths as they stand. It must outlive the modules that it opens. */
struct usp_file_finder {
    const char *sysroot;
    const struct usp_arch *kernel; /* of the machine that ran the files, or NULL for this one */
    /* Inode numbers and file times mean something only where the profile was taken. */
    bool same_machine;
    struct timespec recorded_at; /* zero if that is unknown, or now */
    bool other_kernel;           /* so this machine's vDSO will not do, unless its build id does */

    /* While its mapping is being reported, a live process can hand over the file itself. */
    int32_t live_pid;
    struct usp_range live_addresses;
    int32_t live_ancestors[USP_MOST_ANCESTORS]; /* or 0. They may see its files once it has gone. */
    size_t copied_size;                         /* of the live files that are held in memory */
    size_t opened_count;                        /* of the others */
    bool is_frugal; /* for a recording that may be left on, and meets many files */

    struct {
        char *key;
        struct usp_build_id value;
    } * build_ids;
};

void usp_file_finder_deinit(struct usp_file_finder *finder);
struct usp_module_finder usp_file_finder_interface(struct usp_file_finder *finder);

/* For mappings of `path` that come without a build id. */
void usp_file_finder_expect(struct usp_file_finder *finder, const char *path,
                            const struct usp_build_id *build_id);
struct usp_build_id usp_file_finder_expected(struct usp_file_finder *finder, const char *path);

/* Where perf record keeps its copy, called `name`, of the file with this id. From malloc, or NULL.
 */
char *usp_perf_cache_path(const struct usp_build_id *build_id, const char *name);
