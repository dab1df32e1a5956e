#include "symbol/search_path.h"

#include "base/alloc.h"
#include "base/file.h"

#include <limits.h>
#include <string.h>

struct usp_candidate *usp_candidates(const struct usp_search_path *search, const char *path)
{
    struct usp_candidate *all = NULL;
    if (strlen(path) >= PATH_MAX)
        return NULL;
    if (search->sysroot)
        arrput(all, ((struct usp_candidate){search->sysroot, usp_strdup(path), false}));
    arrput(all, ((struct usp_candidate){NULL, usp_strdup(path), search->sysroot || *path != '/'}));
    for (const char *ending = path; ending; ending = strchr(ending, '/')) {
        ending += strspn(ending, "/");
        USP_EACH (directory, search->directories)
            arrput(all, ((struct usp_candidate){NULL, usp_path_under(*directory, ending), true}));
    }
    return all;
}

void usp_candidates_destroy(struct usp_candidate *candidates)
{
    USP_EACH (candidate, candidates)
        free(candidate->path);
    arrfree(candidates);
}
