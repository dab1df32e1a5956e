/* Keeps a long recording from holding on to files, and with them to disk space and mounts. */
#pragma once

#include "input/perf_data/decoder.h"

/* Every few seconds, lets go of the files that no process maps. Call it just before a take. */
void usp_perf_tidy(struct usp_perf_tracker *tracker);
