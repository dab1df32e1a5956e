/* ELF files, through libelf. */
#pragma once

#include "object/object.h"

/* Fills in an object that has its path, its image and libelf's handle. */
bool usp_elf_describe(struct usp_object *object, struct usp_error *error);
