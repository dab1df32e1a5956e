/* The files data.0, data.1 and so on, which perf record --threads writes, one for each ring. */
#pragma once

#include "base/common.h"

/* The number in a part's name, or -1 for any other name. */
int usp_perf_part_number(const char *name);

/* The numbers of the directory's parts, rising, as an stb_ds array. */
int *usp_perf_parts_in(const char *directory);
