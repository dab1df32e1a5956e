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

/* The address of the variable of that name, or 0. It searches both tables from end to end. */
uint64_t usp_object_variable(const struct usp_object *object, const char *name);
