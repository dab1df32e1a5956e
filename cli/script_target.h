/* Whether a target runs a script, whose frames the perf engine cannot give. */
#pragma once

#include "target.h"

/* Goes by the names of its files. A command is judged by its own, and by its #! line. */
bool target_runs_script(const struct target *target);
