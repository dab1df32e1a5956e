/* The stacks of a running process's threads, taken one after another. */
#pragma once

#include "os/live.h"
#include "process/collector.h"

/* Adds one sample for each thread. Returns false if there is none. `id` may be any thread's. */
bool usp_live_collect(int32_t id, struct usp_live_modules *modules, struct usp_collector *collector,
                      struct usp_error *error);
