/* The architecture that an ELF header is for. */
#pragma once

#include "arch/arch.h"
#include "base/error.h"

#include <elf.h>

/* Returns NULL, with the architecture's name in `error`, if it is not supported. */
const struct usp_arch *usp_elf_arch(const Elf64_Ehdr *header, struct usp_error *error);
