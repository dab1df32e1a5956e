/* Removes frames from a profile's stacks, those of wakers included. */
#pragma once

#include "profile/profile.h"

/* Removes all names, and the interpreter frames that are not on the native stack. */
void usp_profile_drop_names(struct usp_profile *profile);
/* Returns for each module the kinds of frame that it interprets, a bit for each. From malloc. */
uint64_t *usp_interpreted_kinds(const struct usp_profile *profile);
/* In each stack that has a runtime's frames, removes the native frames of that interpreter. */
void usp_profile_hide_interpreters(struct usp_profile *profile);
/* A sample of a kernel thread is left with an empty stack. */
void usp_profile_hide_kernel(struct usp_profile *profile);
