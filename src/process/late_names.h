/* Names a recording's unnamed frames from files that have turned up since it was made. */
#pragma once

#include "profile/profile.h"

/*
 * Finds each module's files by its build id: in `sysroot`, which may be NULL, on this machine, and
 * through debuginfod. With a sysroot and `lines`, frames that have only a name get their lines too.
 */
void usp_name_late(struct usp_profile *profile, const char *sysroot, bool lines);
