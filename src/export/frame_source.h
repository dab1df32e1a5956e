/* The source files and binaries of a profile's frames. */
#pragma once

#include "profile/profile.h"
#include "symbol/source.h"

/*
 * The profile supplies the time and the host of `search`. The time in `search` is kept only if the
 * profile has none. Release the result with usp_sources_destroy.
 */
struct usp_sources *usp_profile_sources(const struct usp_profile *profile,
                                        struct usp_search_path search);

/* Returns the file of one of the location's lines, or NULL if the line names no file. */
const struct usp_source *usp_frame_source(struct usp_sources *sources,
                                          const struct usp_profile *profile,
                                          const struct usp_location *location,
                                          const struct usp_line *line);

/* Returns the binary of a native location, or NULL if it has no module. */
const struct usp_binary *usp_frame_binary(struct usp_sources *sources,
                                          const struct usp_profile *profile,
                                          const struct usp_location *location);
