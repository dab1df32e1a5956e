#include "api/sized.h"

#include <string.h>

enum {
    /* A larger size is one that nobody set. */
    LARGEST_STRUCT = 4096
};

static size_t size_of(const void *given)
{
    return *(const size_t *)given;
}

bool usp_sized_is_sound(const void *given, size_t first_size)
{
    return given && size_of(given) >= first_size && size_of(given) <= LARGEST_STRUCT;
}

int usp_sized_read(const void *given, size_t first_size, void *own, size_t own_size)
{
    if (!usp_sized_is_sound(given, first_size))
        return USP_ERROR_ARGUMENT;
    for (size_t i = own_size; i < size_of(given); i++)
        if (((const uint8_t *)given)[i])
            return USP_ERROR_TOO_NEW;
    memset(own, 0, own_size);
    memcpy(own, given, USP_MIN(own_size, size_of(given)));
    return USP_OK;
}

void usp_sized_write(const void *own, size_t own_size, void *given)
{
    size_t size = size_of(given);
    memset(given, 0, size);
    memcpy(given, own, USP_MIN(own_size, size));
    *(size_t *)given = size;
}
