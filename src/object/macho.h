/* Mach-O files for x86-64 and arm64, thin or universal (<mach-o/loader.h>, <mach-o/fat.h>). */
#pragma once

#include "object/object.h"
#include "object/symbol.h"

struct usp_macho {
    uint64_t header_address;   /* from which function starts and compact unwind count */
    uint64_t *function_starts; /* stb_ds array, sorted */
    struct usp_bytes symbols;
    struct usp_bytes symbol_names;
    char **section_names; /* stb_ds array; a file's own need not end in a zero */
};

bool usp_is_macho(const struct usp_object *object);
/* Fills in an object that has its path and image. `wanted` picks the part of a universal file. */
bool usp_macho_describe(struct usp_object *object, const struct usp_arch *wanted,
                        struct usp_error *error);
void usp_macho_destroy(struct usp_macho *macho);

/* As usp_object_symbols. */
void usp_macho_symbols(const struct usp_object *object, struct usp_object_symbol **symbols);
