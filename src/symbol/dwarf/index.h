/*
 * Finds the function, the inlined calls and the lines at an address. There are three levels, each
 * read at its first hit: units, a unit's functions and lines, a function's calls.
 *
 * After a failure (base/failure.h) an index may lack anything, and can only be destroyed.
 */
#pragma once

#include "symbol/debuginfod.h"
#include "symbol/dwarf/split.h"
#include "symbol/symbol.h"
#include "symbol/symbol_table.h"

/*
 * `object` has the DWARF, and `program` says where the program is; both outlive the index.
 * `downloads` is as for usp_debuginfod_open. Returns NULL if there is no usable DWARF.
 */
struct usp_dwarf_index *usp_dwarf_index_create(const struct usp_object *object,
                                               struct usp_rooted_path program,
                                               struct usp_downloads *downloads);
void usp_dwarf_index_destroy(struct usp_dwarf_index *index);
size_t usp_dwarf_index_memory(const struct usp_dwarf_index *index);

/* As usp_symbolize. `match` is what the symbol tables have there, and names the last symbol. */
size_t usp_dwarf_index_find(struct usp_dwarf_index *index, uint64_t address,
                            const struct usp_symbol_match *match,
                            struct usp_symbol symbols[USP_MAX_INLINED]);

/* As usp_symbolizer_checksum. */
bool usp_dwarf_index_checksum(struct usp_dwarf_index *index, uint64_t address, const char *path,
                              struct usp_md5 *md5);

/* What has kept it from some inlined calls or lines so far, from malloc; or NULL. */
char *usp_dwarf_index_problem(const struct usp_dwarf_index *index);
