/* The functions and variables that an object's symbol tables name. */
#pragma once

#include "object/object.h"

struct usp_object_symbol {
    uint64_t address;
    uint64_t size; /* 0 if the table does not say */
    const char *name;
    uint8_t mode_bit; /* which `address` is without */
    uint8_t binding;  /* STB_ */
    bool is_function; /* STT_FUNC or STT_GNU_IFUNC; otherwise a label in code, with no type */
};

/*
 * Appends the defined code symbols of .symtab and .dynsym, in no order, to an stb_ds array. Without
 * section headers the dynamic ones are found through PT_DYNAMIC. Names point into the object.
 * Does not use libelf, so any thread may call it.
 */
void usp_object_symbols(const struct usp_object *object, struct usp_object_symbol **symbols);

/* Where the function or variable of that name lies, or nowhere. It searches both tables through. */
struct usp_range usp_object_symbol_extent(const struct usp_object *object, const char *name);
/* Appends the functions and variables whose names start so, of the first table that has any. */
void usp_object_symbols_starting(const struct usp_object *object, const char *prefix,
                                 struct usp_object_symbol **symbols);
