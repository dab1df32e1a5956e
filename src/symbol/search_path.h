/* Where the binaries and source files that a profile names are looked for, some time later. */
#pragma once

#include "base/clock.h"
#include "object/debug_file.h"

#include <sys/stat.h>

/* Nothing is copied, so the strings must outlive whatever is given this. */
struct usp_search_path {
    const char *sysroot;      /* or NULL */
    const char **directories; /* stb_ds array: where files have moved to */
    uint64_t recorded_ns;     /* the Unix time at which the recording began; 0 if unknown */
    bool is_other_host;       /* the recording is known to be from another machine */
    /* Is told of each source file whose text may be shown; or NULL. */
    void (*will_show)(const void *context, const struct stat *source);
    const void *context;
};

struct usp_candidate {
    const char *root; /* as in base/file.h */
    char *path;
    bool has_moved; /* it is not where the profile says */
};

/*
 * Returns an stb_ds array of the places to try: `path` in the sysroot, `path` itself, and then in
 * each directory every ending of `path`, from the longest down to the file's name.
 */
struct usp_candidate *usp_candidates(const struct usp_search_path *search, const char *path);
void usp_candidates_destroy(struct usp_candidate *candidates);

static inline uint64_t usp_modified_ns(const struct stat *status)
{
    return (uint64_t)USP_MAX(status->st_mtim.tv_sec, 0) * USP_NS_PER_S +
           (uint64_t)status->st_mtim.tv_nsec;
}
