/*
 * Some records are right only at calls. EXIDX describes just a function's body, and before version
 * 15 clang wrote CFI for aarch64 and arm once after the prologue, and none for an epilogue.
 */
#pragma once

#include "walk/rule_cache.h"

enum usp_doubt {
    USP_RECORD_HOLDS,
    USP_RECORD_CONTRADICTED, /* the instructions ahead put the CFA elsewhere, and give `row` */
    USP_RECORD_LINK_LOST,    /* it names the link register, which a call has overwritten */
    USP_RECORD_OF_ROOT,      /* it names a caller, where a thread or a context starts */
};

/* For a frame that is making no call. */
enum usp_doubt usp_doubt_record(struct usp_rule_cache *cache, const struct usp_snapshot *snapshot,
                                const struct usp_frame *frame,
                                const struct usp_registers *registers, struct usp_row *row);
