/* ELF files. */
#pragma once

#include "object/object.h"

/* Fills in an object that has its path and image. */
bool usp_elf_describe(struct usp_object *object, struct usp_error *error);
