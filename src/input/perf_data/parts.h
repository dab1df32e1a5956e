/*
 * Lists the parts that perf record --threads writes, one for each ring: data.0, data.1 and so on.
 */
#pragma once

/* The number in a part's name, or -1 for any other name. */
int usp_perf_part_number(const char *name);

/* Returns the numbers of the directory's parts in ascending order, as an stb_ds array. */
int *usp_perf_parts_in(const char *directory);
