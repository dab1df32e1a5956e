/* What a profile of a target is called, unless --title says otherwise. */
#pragma once

#include "target.h"

/* From malloc. The target must have been prepared. */
char *target_title(const struct target *target);
