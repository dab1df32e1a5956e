/* For a core that lists no mappings: finds the files as a debugger does, by asking the loader. */
#pragma once

#include "input/core/modules.h"

/* Maps the program, and if its file is at hand, the libraries too. */
void usp_core_map_by_link_map(struct usp_core_modules *modules);
