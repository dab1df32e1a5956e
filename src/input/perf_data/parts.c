#include "input/perf_data/parts.h"

#include "base/alloc.h"
#include "base/prefix.h"

#include <dirent.h>
#include <limits.h>
#include <string.h>

int usp_perf_part_number(const char *name)
{
    static const char prefix[] = "data.";
    if (!usp_starts_with(name, prefix))
        return -1;
    long number = strtol(name + strlen(prefix), NULL, 10);
    USP_AUTO_FREE char *spelling = usp_format("%s%ld", prefix, number);
    return number >= 0 && number < INT_MAX && !strcmp(name, spelling) ? (int)number : -1;
}

static int rising(const void *left, const void *right)
{
    return USP_ORDER(*(const int *)left, *(const int *)right);
}

int *usp_perf_parts_in(const char *directory)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return NULL;
    int *numbers = NULL;
    for (struct dirent *entry; (entry = readdir(listing));) {
        int number = usp_perf_part_number(entry->d_name);
        if (number >= 0)
            arrput(numbers, number);
    }
    closedir(listing);
    USP_SORT(numbers, rising);
    return numbers;
}
