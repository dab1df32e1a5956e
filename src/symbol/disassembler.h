/* Turns a binary's instructions into text: with Zydis for x86, and Capstone for arm and aarch64. */
#pragma once

#include "object/object.h"

struct usp_disassembled {
    struct usp_range addresses;
    uint64_t target; /* of a direct call or jump; else 0 */
    bool is_call;
    char text[256];
};

typedef void usp_instruction_visitor(void *context, const struct usp_disassembled *instruction);

/* Returns NULL if Capstone is needed and is not installed. `object` must outlive the result. */
struct usp_disassembler *usp_disassembler_create(const struct usp_object *object,
                                                 struct usp_error *error);
void usp_disassembler_destroy(struct usp_disassembler *disassembler);

/* Visits all of a function's bytes in order. Data among the code is given as such. */
void usp_disassemble(struct usp_disassembler *disassembler, struct usp_range function,
                     usp_instruction_visitor *visit, void *context);
