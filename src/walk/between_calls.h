/*
 * Some records are right only at calls. EXIDX describes just a function's body, and before version
 * 15 clang wrote CFI for aarch64 and arm once after the prologue, and none for an epilogue.
 */
#pragma once

#include "walk/rule_cache.h"

/*
 * For a frame that is making no call: true if the instructions ahead put its CFA elsewhere than
 * its record does, and then `row` is what they say.
 */
bool usp_code_contradicts_record(struct usp_rule_cache *cache, const struct usp_snapshot *snapshot,
                                 const struct usp_frame *frame,
                                 const struct usp_registers *registers, struct usp_row *row);
