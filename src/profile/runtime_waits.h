/* The kinds of waits that only a language's runtime knows. */
#pragma once

#include "profile/profile.h"

/*
 * To the kernel, most waits of a language's runtime are for a futex. This gives those the kinds
 * that the names of their frames tell, as `sleep` for Java's Thread.sleep. Call it on a named
 * profile, to which no more samples will be added.
 */
void usp_refine_wait_kinds(struct usp_profile *profile);
