/* Finds the function and the inlined calls at an address, reading only the units that are hit. */
#pragma once

#include "symbol/debuginfod.h"
#include "symbol/symbol.h"

/* NULL if `object`, which was found under `root` and outlives the index, has no usable DWARF. */
struct usp_dwarf_index *usp_dwarf_index_create(const struct usp_object *object, const char *root,
                                               struct usp_downloads *downloads);
void usp_dwarf_index_destroy(struct usp_dwarf_index *index);

/* As usp_symbolize. The last symbol's name is `name`, unless that is NULL. */
size_t usp_dwarf_index_find(struct usp_dwarf_index *index, uint64_t address, const char *name,
                            struct usp_symbol symbols[USP_MAX_INLINED]);

/* As usp_symbolizer_checksum. */
bool usp_dwarf_index_checksum(struct usp_dwarf_index *index, uint64_t address, const char *path,
                              struct usp_md5 *md5);
