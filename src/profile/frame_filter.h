/* Leaves some frames out of a profile's stacks. */
#pragma once

#include "profile/profile.h"

/* Leaves physical frames with bare addresses. */
void usp_profile_drop_names(struct usp_profile *profile);
/* In each stack that has frames of a script, leaves out the native ones of its runtime's file. */
void usp_profile_hide_interpreters(struct usp_profile *profile);
