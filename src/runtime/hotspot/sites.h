/* What is known of an address in generated code, remembered so that most frames cost one probe. */
#pragma once

#include "runtime/hotspot/exit.h"

enum usp_role {
    USP_ROLE_STUB,
    USP_ROLE_CALL_STUB,   /* where Java returns to native code */
    USP_ROLE_THAW,        /* the stubs that bring a continuation's frames back from the heap */
    USP_ROLE_COMPILED,    /* or a native wrapper */
    USP_ROLE_DEOPTIMISED, /* stands in for the return address, which the frame holds */
    USP_ROLE_ENTERING,    /* the interpreter's start of a method, and all of a native one */
    USP_ROLE_INTERPRETING,
};

struct usp_jvm_site {
    uint64_t key;
    struct usp_blob *blob;
    const uint8_t *ways;        /* enum usp_way: those to try, in order, up to USP_WAY_NONE */
    struct usp_exit exit;       /* by the first */
    uint32_t info;              /* 0 if its names could not be had */
    uint8_t role;               /* enum usp_role */
    bool is_expected;           /* the JVM is known to return here, though maybe from no call */
    bool may_return_to_handler; /* it replaces its return address with that of a catch block */
};

struct usp_jvm_site *usp_jvm_sites_create(void);

/* NULL if no code was there, or it may have been other code. It holds until the next call. */
const struct usp_jvm_site *usp_jvm_site_of(struct usp_jvm *jvm, const struct usp_frame *frame);
