/* Public structs that start with their size, which may be of an older or a newer version. */
#pragma once

#include "base/common.h"

#include <unspool/common.h>

/* The size of the struct's first version, which ended with `last`. No caller's is smaller. */
#define USP_FIRST_SIZE(type, last) (offsetof(type, last) + sizeof(((type *)NULL)->last))

/* Copies an argument into this version's form. Returns an enum usp_status. */
int usp_sized_read(const void *given, size_t first_size, void *own, size_t own_size);

/* Whether a result can be written to `given`. */
bool usp_sized_is_sound(const void *given, size_t first_size);
/* Writes as much of a result as the caller knows of, and zeroes what only the caller knows. */
void usp_sized_write(const void *own, size_t own_size, void *given);
