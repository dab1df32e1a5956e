/* Finds the separate file that holds a stripped object's debug information. */
#pragma once

#include "object/object.h"

#define USP_DEBUG_FOLDER "/usr/lib/debug"

/*
 * Looks under `root` ("" for this machine's own) by build id, then by .gnu_debuglink beside
 * `path`, which is the object's path inside that root. An object that has a root of its own is also
 * sought there, and its link leads nowhere else. A file whose build id, checksum or code layout
 * differs is passed over. Returns NULL if there is none. Never uses the network.
 */
struct usp_object *usp_debug_file_open(const struct usp_object *object, const char *root,
                                       const char *path);

/*
 * Takes over `file`, which may be NULL. Returns it if it describes the code of `object` at the same
 * addresses, and else destroys it. Pass every file through this that was found by build id alone.
 */
struct usp_object *usp_debug_file_if_fits(const struct usp_object *object, struct usp_object *file);

/* The file that is filed under this build id in `root`'s /usr/lib/debug, or NULL. */
struct usp_object *usp_debug_file_open_by_id(const struct usp_build_id *id, const char *root);
/* The file at `path` if it has this build id, else NULL. */
struct usp_object *usp_debug_file_open_if_id(const struct usp_build_id *id, const char *root,
                                             const char *path);

/* The path of the file `name` for this id in perf's build-id cache, from malloc; or NULL. */
char *usp_perf_cache_path(const struct usp_build_id *build_id, const char *name);
