/*
 * ELF files that lie inside another file, as in an APK, an uncompressed zip or a bundle. A loader
 * can map one only if it starts on a page, so they are found by their headers, whatever the outer
 * format is.
 *
 * The objects' segments have offsets that count from the start of the outer file, as those of
 * mappings do.
 */
#pragma once

#include "object/object.h"

enum {
    USP_LARGEST_EMBEDDED = 1 << 30,
    /* How far before its code a file's header is looked for. */
    USP_FARTHEST_EMBEDDED_HEADER = 256 << 20,
};

/* The one that has code on the page at `offset`, or NULL. The outer file itself does not count. */
struct usp_object *usp_embedded_open_at(const char *root, const char *path, uint64_t offset);
/* The same, but it is copied and watched as by usp_object_open_watched. Not for a library. */
struct usp_object *usp_embedded_open_watched(const char *root, const char *path, uint64_t offset,
                                             size_t most_copied);
/* The first that has this build id, or NULL. */
struct usp_object *usp_embedded_open_by_id(const char *root, const char *path,
                                           const struct usp_build_id *id);
