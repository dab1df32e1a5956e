/*
 * Merges threads by giving them one name, since flame graphs and trees group stacks by that. The
 * threads keep their ids.
 */
#pragma once

#include "profile/profile.h"

void usp_profile_merge_threads(struct usp_profile *profile);
/* Threads whose names differ only in a serial number get a * in its place: "worker-*". */
void usp_profile_merge_pools(struct usp_profile *profile);
