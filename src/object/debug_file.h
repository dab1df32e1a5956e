/* Finds the separate file that holds a stripped object's debug information. */
#pragma once

#include "object/object.h"

/*
 * Looks under `root` ("" for this machine's own) by build id, then by .gnu_debuglink beside
 * `path`, which is the object's path inside that root. A file whose build id or checksum differs is
 * passed over. Returns NULL if there is none. Never uses the network.
 */
struct usp_object *usp_debug_file_open(const struct usp_object *object, const char *root,
                                       const char *path);
