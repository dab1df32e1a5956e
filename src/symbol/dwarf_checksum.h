/* The MD5 of a source file, which a DWARF 5 line table may hold. libdw passes over it. */
#pragma once

#include "symbol/symbol.h"

#include <elfutils/libdw.h>

/* `index` is the file's in the unit's line table. Returns false if the table has no checksums. */
bool usp_dwarf_checksum(Dwarf_Die *unit, uint64_t index, struct usp_md5 *md5);
