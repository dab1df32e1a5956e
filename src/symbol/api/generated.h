/* Names a process's generated code from its jitdump file or its perf map, as they are now. */
#pragma once

#include "symbol/api/mappings.h"

/* With `is_held`, they are read only once. Leaves `result` alone if neither lists the address. */
void usp_names_generated(struct usp_names *names, const struct usp_names_mappings *mappings,
                         bool is_held, uint64_t address, struct usp_names_result *result);
/* With `pid` 0, forgets those of all processes. */
void usp_names_forget_generated(struct usp_names *names, int32_t pid);
