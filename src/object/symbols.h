/* The functions and variables that an object's symbol tables name. */
#pragma once

#include "object/object.h"
#include "object/symbol.h"

/*
 * Appends the defined code symbols of .symtab and .dynsym, in no order, to an stb_ds array. Without
 * section headers the dynamic ones are found through PT_DYNAMIC. Names point into the object.
 */
void usp_object_symbols(const struct usp_object *object, struct usp_object_symbol **symbols);
/*
 * Appends the functions that have a size among `most` evenly spread entries of .symtab, and fetches
 * no others. A name is NULL if it is local or very long.
 */
void usp_object_sample_functions(const struct usp_object *object, size_t most,
                                 struct usp_object_symbol **symbols);
/* Appends ARM's marks between instruction sets and data in code: $a, $t, $x and $d. */
void usp_object_mapping_symbols(const struct usp_object *object,
                                struct usp_object_symbol **symbols);

/* Where the function or variable of that name lies, or nowhere. A thread-local variable lies at its
 * offset in the file's TLS block. It may search both tables through. */
struct usp_range usp_object_symbol_extent(const struct usp_object *object, const char *name);
/*
 * Whether it defines a function or variable of that name. The hash table answers for dynamic
 * symbols. .symtab has to be searched through, so it is passed over if its names take more
 * than `most_size` bytes.
 */
bool usp_object_defines(const struct usp_object *object, const char *name, size_t most_size);

struct usp_export {
    uint64_t address;
    bool is_indirect; /* the address is that of an IFUNC's resolver */
};

enum {
    USP_MOST_EXPORTS = 4
};

/* The functions of that name in the dynamic symbols, one for each version. Returns their number. */
size_t usp_object_exports(const struct usp_object *object, const char *name,
                          struct usp_export exports[USP_MOST_EXPORTS]);
/* Appends the functions and variables whose names start so, of the first table that has any. */
void usp_object_symbols_starting(const struct usp_object *object, const char *prefix,
                                 struct usp_object_symbol **symbols);
