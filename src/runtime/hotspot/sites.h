/*
 * A site is what is known of one address in generated code: its role, its name and its unwind rule.
 * Sites are cached, so that most frames cost one hash lookup.
 */
#pragma once

#include "runtime/hotspot/strategy.h"

enum usp_role {
    USP_ROLE_STUB,
    USP_ROLE_CALL_STUB,   /* where Java returns to native code */
    USP_ROLE_THAW,        /* the stubs that bring a continuation's frames back from the heap */
    USP_ROLE_COMPILED,    /* or a native wrapper */
    USP_ROLE_DEOPTIMISED, /* a deoptimisation handler; the frame holds the real return address */
    USP_ROLE_ENTERING,    /* the interpreter's method entry, which also runs native methods */
    USP_ROLE_INTERPRETING,
};

struct usp_jvm_site {
    uint64_t key;
    struct usp_blob *blob;
    /* What to try, in order, up to USP_STRATEGY_NONE. Each is an enum usp_jvm_strategy. */
    const uint8_t *strategies;
    struct usp_jvm_rule rule;  /* from the first strategy */
    uint32_t info;             /* 0 if the names could not be read */
    uint8_t role;              /* enum usp_role */
    bool is_expected;          /* a known return address, even if no call precedes it */
    bool may_return_elsewhere; /* the stub's return address need not follow a call */
};

struct usp_jvm_site *usp_jvm_sites_create(void);

/*
 * Returns NULL if no code is at the frame's address, or if other code may have been there at the
 * time of the sample. The result is valid until the next call.
 */
const struct usp_jvm_site *usp_jvm_site_of(struct usp_jvm *jvm, const struct usp_frame *frame);
