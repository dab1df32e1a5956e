/* One entry of a symbol table, of any kind of object file. */
#pragma once

#include "base/common.h"

struct usp_object_symbol {
    uint64_t address;
    uint64_t size; /* 0 if the table does not say */
    const char *name;
    uint8_t mode_bit; /* which `address` is without */
    uint8_t binding;  /* STB_ */
    bool is_function; /* STT_FUNC or STT_GNU_IFUNC; otherwise a label in code, with no type */
};
