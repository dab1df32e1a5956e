/* A copy of one CodeBlob: a compiled method, a stub, or a buffer that holds many stubs. */
#pragma once

#include "runtime/hotspot/freshness.h"

enum usp_blob_kind {
    USP_BLOB_STUB,
    USP_BLOB_METHOD,
    USP_BLOB_NATIVE_WRAPPER,
    USP_BLOB_INTERPRETER,
    USP_BLOB_STUB_BUFFER,
    USP_BLOB_ADAPTERS,
    USP_BLOB_FRAMELESS,
    USP_BLOB_DEOPTIMISER, /* turns a compiled frame into interpreted ones */
    USP_BLOB_EXCEPTION,   /* entered by a jump, with the return address in a register */
};

/* A part of a blob that is entered at its start: a stub, or a codelet of the interpreter. */
struct usp_routine {
    struct usp_range code;
    const char *name; /* interned in the process's infos */
};

struct usp_blob {
    struct usp_range addresses;
    struct usp_bytes copy;
    enum usp_blob_kind kind;
    const char *name; /* interned in the process's infos */
    struct usp_range code;
    int32_t frame_size; /* in bytes, including the return address */
    bool has_oop_maps;
    struct usp_routine *routines; /* stb_ds array, sorted */

    struct usp_jvm_age age;
    bool may_go_uncounted;  /* the JVM can free it without raising its count of sweeps */
    bool is_unloadable;     /* a method that was named in it has a class that can be unloaded */
    bool may_be_unfinished; /* no sample had run it when it was copied */
    bool is_dropped;
    bool is_checked; /* this and the next are the verdicts of release_check.h */
    bool is_faulty;

    /* The rest is for methods and native wrappers. */
    uint64_t method;
    uint8_t tier;
    uint64_t verified_entry;
    uint64_t frame_complete;
    uint64_t stubs;
    uint64_t exception_handler;
    uint64_t deopt_handlers[2];
    int32_t original_pc_offset; /* from SP: where a frame awaiting deoptimisation keeps its PC */
    struct usp_bytes points;    /* PcDescs */
    struct usp_bytes scopes;
    struct usp_bytes metadata;
    struct usp_bytes side_copies[2]; /* the data that JDK 23 and later keep outside the blob */
};

/* Copies the blob that starts at the address. Returns NULL if no blob in use starts there. */
struct usp_blob *usp_blob_read(struct usp_jvm *jvm, uint64_t address);
void usp_blob_destroy(struct usp_blob *blob);
size_t usp_blob_memory(const struct usp_blob *blob);

/* Reads the blob's header again, and returns whether the JVM still has the same blob. */
bool usp_blob_confirm(const struct usp_jvm *jvm, struct usp_blob *blob);
/* Refreshes the copy. The JVM goes on filling a buffer while its first stubs already run. */
void usp_blob_copy_again(const struct usp_jvm *jvm, struct usp_blob *blob);

static inline bool usp_blob_is_nmethod(const struct usp_blob *blob)
{
    return blob->kind == USP_BLOB_METHOD || blob->kind == USP_BLOB_NATIVE_WRAPPER;
}

/* Returns the copied bytes of the range, or none unless the whole range is in the blob. */
static inline struct usp_bytes usp_blob_bytes(const struct usp_blob *blob, struct usp_range range)
{
    return usp_slice(blob->copy, range.start - blob->addresses.start, range.end - range.start);
}

/* Reads a C string from the JVM, and interns it in the process's infos. */
const char *usp_jvm_string(const struct usp_jvm *jvm, uint64_t address);
