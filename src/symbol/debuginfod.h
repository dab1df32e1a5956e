/* Debug files from the servers that DEBUGINFOD_URLS lists. */
#pragma once

#include "object/object.h"

/*
 * The debug file with this build id, from the client's cache or a server, or NULL. Does nothing
 * unless DEBUGINFOD_URLS is set and libdebuginfod is installed.
 */
struct usp_object *usp_debuginfod_open(const struct usp_build_id *id);
