#pragma once

#include "object/object.h"

/*
 * Whether nothing but direct calls can lead to the function at `entry`: the file neither exports
 * it, takes its address, nor jumps to it. It reads the whole file. Always false off x86.
 */
bool usp_is_only_called(const struct usp_object *object, uint64_t entry);
