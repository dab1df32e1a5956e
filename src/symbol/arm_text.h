/*
 * The text of arm, Thumb and aarch64 instructions, from Capstone. That library takes longer to load
 * than many verbs take to run, so it is loaded only here.
 */
#pragma once

#include "base/error.h"

struct usp_arm_text *usp_arm_text_create(bool is_aarch64, struct usp_error *error);
void usp_arm_text_destroy(struct usp_arm_text *text);

/*
 * `address` has Thumb's mode bit. Give a function's instructions in order, as a Thumb `it` changes
 * those after it. The strings hold until the next call. Returns false for an unknown instruction.
 */
bool usp_arm_text_of(struct usp_arm_text *text, struct usp_bytes code, uint64_t address,
                     const char **mnemonic, const char **operands);
