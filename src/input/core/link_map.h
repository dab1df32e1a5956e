/* Finds the files of a core that lists no mappings, from the dynamic loader's link map. */
#pragma once

#include "input/core/modules.h"

/* Maps the program and, if the program's file is available, its libraries. */
void usp_core_map_by_link_map(struct usp_core_modules *modules);
