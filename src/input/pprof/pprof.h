/* Reads pprof's profile.proto, once it is decompressed. See formats.h for the arguments. */
#pragma once

#include "profile/recording.h"

bool usp_is_pprof(struct usp_bytes start);

/*
 * Each sample type becomes an event, with the profile's default one first. The type "samples" is
 * no event if there are others: it gives their numbers of samples.
 */
enum usp_outcome usp_pprof_read(struct usp_bytes file, bool lists_samples,
                                struct usp_profile *profile, struct usp_error *error);
